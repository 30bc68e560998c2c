// Allocations, copies and symbols. The Python process keeps the list of allocations, and shares their memory.
#pragma once
#include "streams.h"

namespace {

constexpr size_t kPitchAlignment = 512;

bool in_heap(const void* pointer) {
  return (uintptr_t)pointer - lasting<Connection>().heap < lasting<Connection>().heap_bytes;
}

// The types are those of cudaMemoryType. Host code may touch all but cudaMemoryTypeDevice.
cudaError_t allocate(void** pointer, size_t bytes, cudaMemoryType type) {
  return attempt([&] {
    give(pointer, nullptr);
    if (bytes) *pointer = (void*)ask("allocate", std::min<size_t>(bytes, INT64_MAX), type).values[0];
    if (type != cudaMemoryTypeDevice) mprotect(*pointer, bytes, PROT_READ | PROT_WRITE);
  });
}

void release(void* pointer, bool is_pinned) {
  if (pointer) mprotect(pointer, ask("free", pointer, is_pinned).values[0], PROT_NONE);
}

// Where this process can touch the `bytes` at `pointer`. If they are the device's, or must be, they are checked.
char* reach(const void* pointer, size_t bytes, bool must_be_on_device) {
  require(pointer, "a pointer is null");
  if (!in_heap(pointer) && !must_be_on_device) return (char*)pointer;
  ask("check_range", pointer, std::min<size_t>(bytes, INT64_MAX));
  return lasting<Connection>().heap_view + ((uintptr_t)pointer - lasting<Connection>().heap);
}

// Every copy is one of `depth` slices, each of `height` rows, each of `width` bytes.
void copy(cudaPitchedPtr to, cudaPitchedPtr from, cudaExtent size, cudaMemcpyKind kind, cudaStream_t stream) {
  require((unsigned)kind <= cudaMemcpyDefault, "there is no such direction", cudaErrorInvalidMemcpyDirection);
  if (!size.width || !size.height || !size.depth) return;
  require(size.width <= std::min(to.pitch, from.pitch), "a row is wider than its pitch", cudaErrorInvalidPitchValue);
  auto offset = [](cudaPitchedPtr side, size_t slice, size_t row) { return (slice * side.ysize + row) * side.pitch; };
  auto span = [&](cudaPitchedPtr side) { return offset(side, size.depth - 1, size.height - 1) + size.width; };
  char* target = reach(to.ptr, span(to), kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice);
  char* source = reach(from.ptr, span(from), kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice);
  enqueue(stream, [=] {
    for (size_t slice = 0; slice < size.depth; ++slice)
      for (size_t row = 0; row < size.height; ++row)
        memmove(target + offset(to, slice, row), source + offset(from, slice, row), size.width);
  });
}

// Runs the asynchronous form of a call after waiting for the device.
template <class Call, class... Arguments> cudaError_t blocking(Call call, Arguments... arguments) {
  return cudaDeviceSynchronize() ?: call(arguments..., cudaStreamLegacy);
}

char* in_symbol(const void* symbol, size_t offset, size_t bytes) {
  Reply variable = ask("symbol", symbol);
  size_t size = variable.values[1];
  require(offset <= size && bytes <= size - offset, "the copy runs past the end of the variable");
  return (char*)variable.values[0] + offset;
}

cudaPitchedPtr from_corner(cudaPitchedPtr side, cudaPos corner) {
  side.ptr = (char*)side.ptr + (corner.z * side.ysize + corner.y) * side.pitch + corner.x;
  return side;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) { return allocate(pointer, bytes, cudaMemoryTypeDevice); }
cudaError_t cudaMallocHost(void** pointer, size_t bytes) { return allocate(pointer, bytes, cudaMemoryTypeHost); }
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) { return cudaMalloc(pointer, bytes); }
cudaError_t cudaFree(void* pointer) { return attempt([&] { synchronise(), release(pointer, false); }); }
cudaError_t cudaFreeHost(void* pointer) { return attempt([&] { synchronise(), release(pointer, true); }); }

cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
  return allocate(pointer, bytes, cudaMemoryTypeManaged);
}

// A graph keeps its allocations, since it may be launched again.
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return attempt([&] { release(stream_of(stream).capture ? nullptr : pointer, false); });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  size_t padded = (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment;
  return attempt([&] { give(pitch, padded); }) ?: cudaMalloc(pointer, padded * height);
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* result, cudaExtent size) {
  return attempt([&] { give(result, cudaPitchedPtr{nullptr, 0, size.width, size.height}); })
             ?: cudaMallocPitch(&result->ptr, &result->pitch, size.width, size.height * size.depth);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return attempt([&] {
    Reply left = ask("memory_left");
    if (free) *free = left.values[0];
    if (total) *total = left.values[1];
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return attempt([&] {
    auto type = (cudaMemoryType)ask("memory_type", pointer).values[0];
    give(attributes, cudaPointerAttributes{type, type ? 0 : cudaInvalidDeviceId, type ? (void*)pointer : nullptr,
                                           type == cudaMemoryTypeDevice ? nullptr : (void*)pointer});
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned) {
  return attempt([&] {
    require(in_heap(on_host), "here, kernels can reach host memory only if it is from cudaHostAlloc or cudaMallocHost");
    give(on_device, on_host);
  });
}

// There is one pool, and it is the heap.
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int) { return attempt([&] { give(pool, 1l); }); }
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) { return cudaDeviceGetDefaultMemPool(pool, device); }
cudaError_t cudaMallocFromPoolAsync(void** to, size_t bytes, cudaMemPool_t, cudaStream_t) { return cudaMalloc(to, bytes); }

// These only change how fast memory is.
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return sticky_error; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return sticky_error; }
cudaError_t cudaCtxResetPersistingL2Cache() { return sticky_error; }
cudaError_t cudaHostRegister(void*, size_t, unsigned) { return sticky_error; }
cudaError_t cudaHostUnregister(void*) { return sticky_error; }
cudaError_t cudaMemPrefetchAsync(const void*, size_t, cudaMemLocation, unsigned, cudaStream_t) { return sticky_error; }
cudaError_t cudaMemAdvise(const void*, size_t, cudaMemoryAdvise, cudaMemLocation) { return sticky_error; }
cudaError_t cudaStreamAttachMemAsync(cudaStream_t, void*, size_t, unsigned) { return sticky_error; }

// Copies.

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return attempt([&] { copy({to, to_pitch}, {(void*)from, from_pitch}, {width, height, 1}, kind, stream); });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return blocking(cudaMemcpy2DAsync, to, to_pitch, from, from_pitch, width, height, kind);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return blocking(cudaMemcpyAsync, to, from, bytes, kind);
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* p, cudaStream_t stream) {
  return attempt([&] {
    copy(from_corner(p->dstPtr, p->dstPos), from_corner(p->srcPtr, p->srcPos), p->extent, p->kind, stream);
  });
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* parameters) { return blocking(cudaMemcpy3DAsync, parameters); }

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return attempt([&] {
    if (!width || !height) return;
    require(width <= pitch, "a row is wider than its pitch");
    char* target = reach(to, (height - 1) * pitch + width, true);
    enqueue(stream, [=] {
      for (size_t row = 0; row < height; ++row) memset(target + row * pitch, value, width);
    });
  });
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, value, width, height, cudaStreamLegacy);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) { return cudaMemsetAsync(to, value, bytes, cudaStreamLegacy); }

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent size) {
  cudaError_t status = cudaSuccess;
  for (size_t slice = 0; slice < size.depth && !status; ++slice)
    status = cudaMemset2D(from_corner(to, {0, 0, slice}).ptr, to.pitch, value, size.width, size.height);
  return status;
}

// __device__ and __constant__ variables.

cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) {
  return attempt([&] { give(address, in_symbol(symbol, 0, 0)); });
}

cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
  return attempt([&] { give(size, ask("symbol", symbol).values[1]); });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return attempt([&] {
    char* to = in_symbol(symbol, offset, bytes);
    require(kind != cudaMemcpyDeviceToHost, "a symbol is not on the host", cudaErrorInvalidMemcpyDirection);
    copy({to, bytes}, {(void*)from, bytes}, {bytes, 1, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return attempt([&] {
    char* from = in_symbol(symbol, offset, bytes);
    require(kind != cudaMemcpyHostToDevice, "a symbol is not on the host", cudaErrorInvalidMemcpyDirection);
    copy({to, bytes}, {from, bytes}, {bytes, 1, 1}, kind, stream);
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return blocking(cudaMemcpyToSymbolAsync, symbol, from, bytes, offset, kind);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return blocking(cudaMemcpyFromSymbolAsync, to, symbol, bytes, offset, kind);
}

}  // extern "C"
