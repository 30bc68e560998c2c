// Calls, tables of jumps, and lanes and blocks that wait for each other. A kernel's results are out[thread][feature].

struct Record {
  char tag;
  double weight;
  short parts[3];
  int count;
};

__device__ __noinline__ Record revise(Record record, signed char step) {
  record.parts[step & 1] += step;
  record.weight *= 2;
  record.count += record.tag;
  return record;
}

__device__ __noinline__ int pick(int seed, int index) {
  int table[8];
  for (int i = 0; i < 8; ++i) table[i] = seed * i + index;
  return table[index & 7];
}

__device__ __noinline__ int warp_sum(int x) {
  for (int step = 16; step; step /= 2) x += __shfl_xor_sync(~0u, x, step);
  return x;
}

__device__ __noinline__ int rotate(int x) {
  __shared__ int values[64];
  __syncthreads();
  values[threadIdx.x] = x;
  __syncthreads();
  return values[(threadIdx.x + 33) % 64];
}

__global__ void calls(Record record, const int* x, int (*out)[6]) {
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  const Record revised = revise(revise(record, t), -3);
  out[t][0] = revised.parts[0] + 1000 * revised.parts[1];
  out[t][1] = revised.count + int(revised.weight);
  out[t][2] = t % 3 ? pick(x[t], t) : -pick(t, x[t]);
  out[t][3] = warp_sum(x[t]);
  out[t][4] = rotate(rotate(x[t]) + t);
  out[t][5] = 1;
}

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

__device__ __noinline__ int odd_steps(int n);
__device__ __noinline__ int even_steps(int n) { return n ? 3 * odd_steps(n - 1) ^ n : 1; }
__device__ __noinline__ int odd_steps(int n) { return n ? even_steps(n - 1) + pick(n, n) ^ 5 : 2; }

struct Link {
  int value;
  const Link* next;
};

// Each level's link lies in its own frame.
__device__ __noinline__ int chain(int depth, const Link* rest) {
  const Link link{depth + 1, rest};
  if (depth) return chain(depth - 1, &link) + link.value;
  int digits = 0;
  for (const Link* each = &link; each; each = each->next) digits = 10 * digits + each->value;
  return digits;
}

__device__ __noinline__ int partitions(int n, int largest) {
  int count = n == 0;
  for (int part = 1; part <= min(n, largest); ++part) count += partitions(n - part, part);
  return count;
}

__global__ void recursion(int (*out)[4]) {
  const int t = threadIdx.x;
  out[t][0] = fibonacci(t % 9);
  out[t][1] = even_steps(t % 7);
  out[t][2] = chain(t % 5, nullptr);
  out[t][3] = partitions(t % 6, 6);
}

struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};

struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};

struct Pair : Shape {
  const Shape *a, *b;
  __device__ Pair(const Shape* a, const Shape* b) : a(a), b(b) {}
  __device__ int area() const override { return a->area() + 2 * b->area(); }
};

__device__ int plus(int a, int b) { return a + b; }
__device__ int times(int a, int b) { return a * b; }
__device__ int (*operations[2])(int, int) = {plus, times};

__device__ int primes[4] = {2, 3, 5, 7};
__device__ int* third_prime = primes + 2;
__constant__ const char* words[2] = {"even", "odd"};
struct __attribute__((packed)) Packed {
  char tag;
  int* pointer;
};
__device__ Packed packed = {1, primes + 1};

__global__ void pointers(int (*out)[4]) {
  const int t = threadIdx.x;
  const Square square(t);
  const Pair pair(&square, &square), nested(&pair, &square);
  const Shape* shapes[] = {&square, &pair, &nested};
  out[t][0] = shapes[t % 3]->area();
  out[t][1] = operations[t % 2](t, 5);
  out[t][2] = third_prime[t % 2] + 10 * packed.pointer[t % 3];
  out[t][3] = words[t % 2][t % 3];
}

__global__ void jump_table(int* out) {
  const int t = threadIdx.x;
  asm volatile(
      "{ table: .branchtargets zero, one, two, one;\n"
      "brx.idx %1, table;\n"
      "zero: mov.b32 %0, 10; bra done;\n"
      "one: mov.b32 %0, 20; bra done;\n"
      "two: mov.b32 %0, 30;\n"
      "done: }"
      : "=r"(out[t])
      : "r"(t % 4));
}

// The two halves of each exchange run different instructions.
__global__ void arms(const int* x, int (*out)[3]) {
  const int t = threadIdx.x;
  if (x[t] % 2) {
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1;" : "=r"(out[t][0]) : "r"(t + 100));
    out[t][1] = __ballot_sync(~0u, t % 3 == 0);
    out[t][2] = warp_sum(t);
  } else {
    asm volatile("shfl.sync.bfly.b32 %0, %1, 2, 31, 0xffffffff;" : "=r"(out[t][0]) : "r"(t + 200));
    atomicExch(&out[t][1], __ballot_sync(~0u, t % 5 == 0));
    atomicExch(&out[t][2], warp_sum(2 * t));
  }
}

__global__ void registers(unsigned (*out)[7]) {
  unsigned* mine = out[threadIdx.x];
  asm("mov.u32 %0, %%lanemask_eq;" : "=r"(mine[0]));
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mine[1]));
  asm("mov.u32 %0, %%lanemask_le;" : "=r"(mine[2]));
  asm("mov.u32 %0, %%lanemask_gt;" : "=r"(mine[3]));
  asm("mov.u32 %0, %%lanemask_ge;" : "=r"(mine[4]));
  unsigned sm, sms;
  asm("mov.u32 %0, %%smid; mov.u32 %1, %%nsmid;" : "=r"(sm), "=r"(sms));
  mine[5] = sm < sms;
  const long long start = clock64();
  while (clock64() - start < 200000) {}
  mine[6] = clock64() - start >= 200000;
}

// A running sum of one value for each block. A status is 4 * sum + 1 for a block's own, or + 2 with all before it.
__global__ void look_back(const int* x, volatile int* status, int* ticket, int* out) {
  if (threadIdx.x) return;
  const int block = atomicAdd(ticket, 1);
  status[block] = 4 * x[block] + 1;
  int sum = x[block];
  for (int other = block - 1; other >= 0; --other) {
    int seen;
    while ((seen = status[other]) == 0) {}
    sum += seen / 4;
    if (seen % 4 == 2) break;
  }
  status[block] = 4 * sum + 2;
  out[block] = sum;
}

__global__ void lock(int* mutex, volatile int* total) {
  while (atomicCAS(mutex, 0, 1)) {}
  __threadfence();
  *total = *total + threadIdx.x;
  __threadfence();
  atomicExch(mutex, 0);
}
