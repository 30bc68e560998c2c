// Streams, events and captured graphs. Work is done as soon as it is issued, which is one of the orders that CUDA allows.
#pragma once
#include <chrono>
#include <functional>
#include <set>

#include "requests.h"

struct CUgraph_st {
  std::vector<std::function<void()>> steps;
};
struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  unsigned flags;
  int priority;
  cudaGraph_t capture;  // where its work goes instead of being done
};

struct CUevent_st {
  unsigned flags;
  cudaGraph_t capture;
  std::chrono::steady_clock::time_point time;  // zero until it is recorded
};

namespace {

// The handles of one type that have been made and not destroyed. Their memory is never reused.
template <class T> std::set<T*>& live() { return lasting<std::set<T*>>(); }

template <class T> void create(T** handle, T value) { give(handle, *live<T>().insert(new T(value)).first); }

template <class T> T& valid(T* handle) {
  require(live<T>().count(handle), "a handle was never created, or has been destroyed", cudaErrorInvalidResourceHandle);
  return *handle;
}

template <class T> cudaError_t destroy(T* handle) { return attempt([&] { live<T>().erase(&valid(handle)); }); }

CUstream_st& stream_of(cudaStream_t stream) {
  static CUstream_st default_stream;
  return stream <= cudaStreamPerThread ? default_stream : valid(stream);
}

void enqueue(cudaStream_t stream, std::function<void()> step) {
  if (cudaGraph_t graph = stream_of(stream).capture) graph->steps.push_back(step);
  else step();
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return attempt([&] {
    require(flags <= cudaStreamNonBlocking, "the flags are not a stream's");
    create(stream, {flags, std::min(0, std::max(-5, priority))});
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return sticky_error;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return attempt([&] {
    require(!stream_of(stream).capture, "the stream is being captured", cudaErrorStreamCaptureUnsupported);
    synchronise();
  });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return attempt([&] { give(flags, stream_of(stream).flags); });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return attempt([&] { give(priority, stream_of(stream).priority); });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return attempt([&] { stream_of(stream), give(device, 0); });
}

cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID, const cudaStreamAttrValue*) {
  return attempt([&] { stream_of(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return attempt([&] {
    if (cudaGraph_t graph = valid(event).capture) stream_of(stream).capture = graph;
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return attempt([&] { enqueue(stream, [=] { function(data); }); });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
  return attempt([&] { enqueue(stream, [=] { callback(stream, cudaSuccess, data); }); });
}

// Events.

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) { return attempt([&] { create(event, {flags}); }); }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return attempt([&] { valid(event), synchronise(); }); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) { return cudaEventRecordWithFlags(event, stream, 0); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return attempt([&] {
    valid(event).capture = stream_of(stream).capture;
    enqueue(stream, [=] { event->time = std::chrono::steady_clock::now(); });
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return attempt([&] {
    for (const CUevent_st& event : {valid(start), valid(end)}) {
      bool is_timed = event.time.time_since_epoch().count() && !(event.flags & cudaEventDisableTiming);
      require(is_timed, "an event was not recorded, or has timing disabled", cudaErrorInvalidResourceHandle);
    }
    give(milliseconds, std::chrono::duration<float, std::milli>(end->time - start->time).count());
  });
}

// Graphs, which can only be captured from streams.

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  return attempt([&] {
    require(stream > cudaStreamLegacy, "the default stream cannot be captured", cudaErrorStreamCaptureUnsupported);
    require(!stream_of(stream).capture, "the stream is being captured already", cudaErrorIllegalState);
    create(&stream_of(stream).capture, {});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return attempt([&] {
    require(stream_of(stream).capture, "the stream is not being captured", cudaErrorIllegalState);
    give(graph, std::exchange(stream_of(stream).capture, nullptr));
    for (cudaStream_t other : live<CUstream_st>())
      if (other->capture == *graph) other->capture = nullptr;
    for (cudaEvent_t event : live<CUevent_st>())
      if (event->capture == *graph) event->capture = nullptr;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return attempt([&] { give(status, stream_of(stream).capture != nullptr); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  return attempt([&] { create(executable, {valid(graph)}); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return attempt([&] {
    for (auto& step : valid(executable).steps) enqueue(stream, step);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }

}  // extern "C"
