// TMA's reductions, tensor maps that a kernel makes, and asynchronous stores to another block. It follows hopper.cu.
#define REPLACE(field, type, operands, value) \
  asm volatile("tensormap.replace.tile." field ".shared::cta.b1024." type " [%0], " operands ";" \
               :: "r"(address(draft)), value : "memory")

// A map of [40, 40] elements whose rows are `pitch` bytes apart. It is copied in boxes of 8 rows of 64 bytes.
template <int kType, int kFill, int kSwizzle>
__global__ void own_map(const void* array, CUtensorMap* maps, int itemsize, long pitch, int step, unsigned* out) {
  __shared__ alignas(1024) unsigned tile[kWords];
  __shared__ alignas(128) unsigned draft[32];
  __shared__ unsigned long long barrier;
  draft[threadIdx.x] = 0;
  prepare(tile, &barrier, 1);
  if (threadIdx.x == 0) {
    REPLACE("global_address", "b64", "%1", "l"(array));
    REPLACE("rank", "b32", "%1", "n"(1));
    REPLACE("box_dim", "b32", "0, %1", "r"(64 / itemsize));
    REPLACE("box_dim", "b32", "1, %1", "r"(8));
    REPLACE("global_dim", "b32", "0, %1", "r"(40));
    REPLACE("global_dim", "b32", "1, %1", "r"(40));
    REPLACE("global_stride", "b64", "0, %1", "l"(pitch));
    REPLACE("element_stride", "b32", "0, %1", "r"(1));
    REPLACE("element_stride", "b32", "1, %1", "r"(step));
    REPLACE("elemtype", "b32", "%1", "n"(kType));
    REPLACE("interleave_layout", "b32", "%1", "n"(0));
    REPLACE("swizzle_mode", "b32", "%1", "n"(kSwizzle));
    REPLACE("fill_mode", "b32", "%1", "n"(kFill));
  }
  __syncwarp();
  CUtensorMap* map = maps + blockIdx.x;
  asm volatile("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
               "fence.proxy.tensormap::generic.acquire.gpu [%0], 128; cp.async.bulk.commit_group;"
               "cp.async.bulk.wait_group.read 0;" :: "l"(map), "r"(address(draft)) : "memory");
  __syncthreads();
  if (threadIdx.x == 0) {
    expect(&barrier, 64 * ((8 + step - 1) / step));
    asm volatile(LOAD(2, "") " [%0], [%1, {%3, %4}], [%2];"
                 :: "r"(address(tile)), "l"(map), "r"(address(&barrier)), "r"(16 * blockIdx.x), "r"(18 * blockIdx.x)
                 : "memory");
  }
  wait_and_dump(tile, &barrier, out);
  reinterpret_cast<unsigned*>(map)[threadIdx.x] = 0;  // a map's bytes differ from one machine to another
}

__device__ void stage(unsigned* tile, const unsigned* in) {
  for (int i = threadIdx.x; i < 64; i += blockDim.x) tile[i] = in[64 * blockIdx.x + i];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
}

// Both blocks reduce 256 bytes into the same place.
#define RUN(row, operation) \
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group." operation " [%0], [%1], 256;" \
               :: "l"(out + 64 * row), "r"(address(tile)) : "memory");

__global__ void reduce_runs(const unsigned* in, unsigned* out) {
  __shared__ alignas(128) unsigned tile[64];
  stage(tile, in);
  if (threadIdx.x == 0) {
    OPERATIONS
    finish_stores();
  }
}

// The boxes of two blocks overlap, and the second overhangs the array.
__global__ void reduce_box(MAP map, const unsigned* in) {
  __shared__ alignas(1024) unsigned tile[64];
  stage(tile, in);
  if (threadIdx.x == 0) {
    asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta." OPERATION ".tile.bulk_group [%0, {0, %2}], [%1];"
                 :: "l"(&map), "r"(address(tile)), "r"(2 * blockIdx.x) : "memory");
    finish_stores();
  }
}

// Each block stores to the next block, reduces into it word by word, and then reduces into it in bulk.
__global__ __cluster_dims__(3, 1, 1) void remote_stores(unsigned* out) {
  __shared__ alignas(16) unsigned tile[kWords];
  __shared__ unsigned long long barrier;
  prepare(tile, &barrier, 1);
  const unsigned t = threadIdx.x, value = 0x7FFFFFF0 + 1000 * blockIdx.x + t;
  if (t == 0) expect(&barrier, 32 * (4 + 16 + 16 + 4 + 4 + 4 + 8) + 2 * 64);
  unsigned to, at;
  asm("mapa.shared::cluster.u32 %0, %2, %4; mapa.shared::cluster.u32 %1, %3, %4;"
      : "=r"(to), "=r"(at) : "r"(address(tile)), "r"(address(&barrier)), "r"((blockIdx.x + 1) % 3));
#define BULK "cp.reduce.async.bulk"
#define REMOTE(name, source, type, offset, operand) \
  asm volatile(name ".shared::cluster" source ".mbarrier::complete_tx::bytes." type " [%0], " operand ", [%1];" \
               :: "r"(to + offset), "r"(at), "r"(value), "r"(t), "l"(0x100000001ull * value), \
                  "r"(address(tile + 900)) : "memory")
  REMOTE("st.async.weak", "", "u32", 4 * (31 - t), "%2");
  REMOTE("st.async", "", "v4.b32", 128 + 16 * t, "{%2, %3, %2, %3}");
  REMOTE("st.async", "", "v2.b64", 640 + 16 * t, "{%4, %4}");
  REMOTE("red.async.relaxed.cluster", "", "add.u32", 1200 + t % 3 * 4, "%2");
  REMOTE("red.async.relaxed.cluster", "", "max.s32", 1300 + t % 2 * 4, "%2");
  REMOTE("red.async.relaxed.cluster", "", "xor.b32", 1400 + t * 4, "%2");
  REMOTE("red.async.relaxed.cluster", "", "add.u64", 1600 + t / 2 * 8, "%4");
  if (t == 0) REMOTE(BULK, ".shared::cta", "add.u32", 2048, "[%5], 64");
  if (t == 0) REMOTE(BULK, ".shared::cta", "max.s32", 3840, "[%5], 64");
  wait_and_dump(tile, &barrier, out);
}
