// Kernels as their users write them, tuned or not. Each section, from one `////` line to the next, is compiled alone.

//// hillis_steele
__global__ void hillis_steele(const int* in, int* out, int n) {
  __shared__ int buffer[2][256];
  int t = threadIdx.x, i = blockIdx.x * 256 + t, side = 0;
  buffer[0][t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int step = 1; step < 256; step *= 2) {
    int value = buffer[side][t];
    if (t >= step) value += buffer[side][t - step];
    side ^= 1;
    buffer[side][t] = value;
    __syncthreads();
  }
  if (i < n) out[i] = buffer[side][t];
}

//// blelloch
template <bool Padded> __device__ void exclusive_scan(const int* in, int* out, int n) {
  extern __shared__ int tree[];
  auto at = [](int i) { return Padded ? i + (i >> 5) : i; };
  int t = threadIdx.x, stride = 1;
  tree[at(2 * t)] = in[2 * t];
  tree[at(2 * t + 1)] = in[2 * t + 1];
  for (int pairs = n / 2; pairs > 0; pairs /= 2, stride *= 2) {
    __syncthreads();
    if (t < pairs) tree[at(stride * (2 * t + 2) - 1)] += tree[at(stride * (2 * t + 1) - 1)];
  }
  if (t == 0) tree[at(n - 1)] = 0;
  for (int pairs = 1; pairs < n; pairs *= 2) {
    stride /= 2;
    __syncthreads();
    if (t < pairs) {
      int left = at(stride * (2 * t + 1) - 1), right = at(stride * (2 * t + 2) - 1), kept = tree[left];
      tree[left] = tree[right];
      tree[right] += kept;
    }
  }
  __syncthreads();
  out[2 * t] = tree[at(2 * t)];
  out[2 * t + 1] = tree[at(2 * t + 1)];
}
__global__ void blelloch(const int* in, int* out, int n) { exclusive_scan<false>(in, out, n); }
__global__ void blelloch_padded(const int* in, int* out, int n) { exclusive_scan<true>(in, out, n); }

//// shuffle_scan
__device__ int warp_scan(int value) {
  for (int step = 1; step < 32; step *= 2) {
    int below = __shfl_up_sync(~0u, value, step);
    if (threadIdx.x % 32 >= step) value += below;
  }
  return value;
}
__global__ void shuffle_scan(const int* in, int* out, int n) {
  __shared__ int totals[32];
  int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int value = warp_scan(i < n ? in[i] : 0);
  if (lane == 31) totals[warp] = value;
  __syncthreads();
  if (warp == 0) totals[lane] = warp_scan(lane < blockDim.x / 32 ? totals[lane] : 0);
  __syncthreads();
  if (i < n) out[i] = value + (warp ? totals[warp - 1] : 0);
}
// A tile's status is its sum << 2 | 1, and later the sum of all the tiles up to it << 2 | 2.
__global__ void look_back(const int* in, int* out, volatile int* status, int* ticket) {
  __shared__ int tile, before;
  if (threadIdx.x == 0) tile = atomicAdd(ticket, 1);
  __syncthreads();
  int i = tile * 32 + threadIdx.x, value = warp_scan(in[i]);
  if (threadIdx.x == 31) {
    status[tile] = value << 2 | 1;
    int sum = 0;
    for (int other = tile - 1; other >= 0; --other) {
      int seen;
      while ((seen = status[other]) == 0) {}
      sum += seen >> 2;
      if (seen & 2) break;
    }
    status[tile] = (sum + value) << 2 | 2;
    before = sum;
  }
  __syncthreads();
  out[i] = before + value;
}

//// reduce_interleaved
__global__ void reduce_interleaved(const float* in, float* out, int n) {
  extern __shared__ float partial[];
  unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  partial[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (unsigned step = 1; step < blockDim.x; step *= 2) {
    unsigned index = 2 * step * t;
    if (index < blockDim.x) partial[index] += partial[index + step];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = partial[0];
}

//// dot_double
__global__ void dot_double(const double* x, const double* y, double* out, int n) {
  __shared__ double partial[128];
  int t = threadIdx.x;
  double sum = 0;
  for (int i = blockIdx.x * 128 + t; i < n; i += gridDim.x * 128) sum += x[i] * y[i];
  partial[t] = sum;
  __syncthreads();
  for (int half = 64; half > 0; half /= 2) {
    if (t < half) partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0) atomicAdd(out, partial[0]);
}

//// argmax
struct Best { float value; int index; };
__global__ void argmax(const float* in, int* out, int columns) {
  __shared__ Best best[64];
  int t = threadIdx.x;
  Best mine{-1e30f, -1};
  for (int c = t; c < columns; c += 64)
    if (in[blockIdx.x * columns + c] > mine.value) mine = {in[blockIdx.x * columns + c], c};
  best[t] = mine;
  __syncthreads();
  for (int half = 32; half > 0; half /= 2) {
    if (t < half && best[t + half].value > best[t].value) best[t] = best[t + half];
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = best[0].index;
}

//// bitonic_sort
__global__ void bitonic_sort(int* keys) {
  __shared__ int s[256];
  int t = threadIdx.x;
  s[t] = keys[blockIdx.x * 256 + t];
  __syncthreads();
  for (int size = 2; size <= 256; size *= 2)
    for (int step = size / 2; step > 0; step /= 2) {
      int partner = t ^ step;
      if (partner > t) {
        int a = s[t], b = s[partner];
        if ((a > b) == ((t & size) == 0)) { s[t] = b; s[partner] = a; }
      }
      __syncthreads();
    }
  keys[blockIdx.x * 256 + t] = s[t];
}

//// radix_sort
__global__ void radix_sort(unsigned* keys, int bits) {
  __shared__ unsigned sorted[192], zeros[6];
  unsigned t = threadIdx.x, lane = t % 32, warp = t / 32, key = keys[blockIdx.x * 192 + t];
  for (int bit = 0; bit < bits; ++bit) {
    bool one = key >> bit & 1;
    unsigned votes = __ballot_sync(~0u, !one), before = __popc(votes & ((1u << lane) - 1)), total = 0;
    if (lane == 0) zeros[warp] = __popc(votes);
    __syncthreads();
    for (int w = 0; w < 6; ++w) {
      if (w < warp) before += zeros[w];
      total += zeros[w];
    }
    sorted[one ? total + t - before : before] = key;
    __syncthreads();
    key = sorted[t];
  }
  keys[blockIdx.x * 192 + t] = key;
}

//// merge_path
__global__ void merge_path(const int* a, int m, const int* b, int n, int* out) {
  int first = 5 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (first >= m + n) return;
  int i = max(0, first - n), high = min(first, m);
  while (i < high) {
    int middle = (i + high) / 2;
    if (a[middle] <= b[first - 1 - middle]) i = middle + 1; else high = middle;
  }
  for (int k = first, j = first - i; k < min(first + 5, m + n); ++k)
    out[k] = j >= n || (i < m && a[i] <= b[j]) ? a[i++] : b[j++];
}

//// histogram
__global__ void histogram_global(const unsigned char* text, unsigned* bins, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[text[i]], 1);
}
__global__ void histogram_shared(const unsigned char* text, unsigned* bins, int n) {
  __shared__ unsigned mine[256];
  for (int b = threadIdx.x; b < 256; b += blockDim.x) mine[b] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&mine[text[i]], 1);
  __syncthreads();
  for (int b = threadIdx.x; b < 256; b += blockDim.x)
    if (mine[b]) atomicAdd(&bins[b], mine[b]);
}

//// compact
__global__ void compact(const int* in, int* out, int n) {
  __shared__ int counts[4];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, written = 0;
  for (int start = 0; start < n; start += 128) {
    int i = start + threadIdx.x, value = i < n ? in[i] : 0;
    unsigned kept = __ballot_sync(~0u, value > 0);
    if (lane == 0) counts[warp] = __popc(kept);
    __syncthreads();
    int place = written + __popc(kept & ((1u << lane) - 1));
    for (int w = 0; w < warp; ++w) place += counts[w];
    if (value > 0) out[place] = value;
    written += counts[0] + counts[1] + counts[2] + counts[3];
    __syncthreads();
  }
}

//// stencil_1d
__global__ void stencil_1d(const int* in, int* out, int n) {
  __shared__ int window[128 + 6];
  int t = threadIdx.x, i = blockIdx.x * 128 + t;
  window[t + 3] = i < n ? in[i] : 0;
  if (t < 3) {
    window[t] = i >= 3 ? in[i - 3] : 0;
    window[t + 131] = i + 128 < n ? in[i + 128] : 0;
  }
  __syncthreads();
  int sum = 0;
  for (int k = 0; k < 7; ++k) sum += window[t + k];
  if (i < n) out[i] = sum;
}

//// jacobi_2d
__global__ void jacobi_2d(const float* in, float* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * width + x;
  if (x > 0 && y > 0 && x < width - 1 && y < height - 1)
    out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

//// laplace_3d
__global__ void laplace_3d(const double* in, double* out, int n) {
  __shared__ double cube[6][6][10];
  int tx = threadIdx.x, ty = threadIdx.y, tz = threadIdx.z;
  int x = blockIdx.x * 8 + tx, y = blockIdx.y * 4 + ty, z = blockIdx.z * 4 + tz;
  if (x < n && y < n && z < n) cube[tz][ty][tx] = in[(z * n + y) * n + x];
  __syncthreads();
  if (tx % 9 && ty % 5 && tz % 5 && x < n - 1 && y < n - 1 && z < n - 1)
    out[(z * n + y) * n + x] = cube[tz][ty][tx - 1] + cube[tz][ty][tx + 1] + cube[tz][ty - 1][tx] +
        cube[tz][ty + 1][tx] + cube[tz - 1][ty][tx] + cube[tz + 1][ty][tx] - 6 * cube[tz][ty][tx];
}

//// blur
__constant__ int WEIGHTS[5] = {1, 4, 6, 4, 1};
__global__ void blur(const unsigned char* in, unsigned char* out, int width, int height) {
  __shared__ unsigned char tile[20][20];
  int x0 = blockIdx.x * 16, y0 = blockIdx.y * 16;
  for (int i = threadIdx.y * 16 + threadIdx.x; i < 400; i += 256) {
    int x = min(max(x0 + i % 20 - 2, 0), width - 1), y = min(max(y0 + i / 20 - 2, 0), height - 1);
    tile[i / 20][i % 20] = in[y * width + x];
  }
  __syncthreads();
  int sum = 0, x = x0 + threadIdx.x, y = y0 + threadIdx.y;
  for (int r = 0; r < 5; ++r)
    for (int c = 0; c < 5; ++c) sum += WEIGHTS[r] * WEIGHTS[c] * tile[threadIdx.y + r][threadIdx.x + c];
  if (x < width && y < height) out[y * width + x] = sum >> 8;
}

//// fir
__global__ void fir(const float* __restrict__ signal, const float* __restrict__ taps, float* out) {
  __shared__ float window[4 * 64 + 10], weights[11];
  int t = threadIdx.x, start = blockIdx.x * 256;
  for (int i = t; i < 266; i += 64) window[i] = signal[start + i];
  if (t < 11) weights[t] = taps[t];
  __syncthreads();
  for (int j = 0; j < 4; ++j) {
    float sum = 0;
    for (int k = 0; k < 11; ++k) sum += weights[k] * window[4 * t + j + k];
    out[start + 4 * t + j] = sum;
  }
}

//// transpose
__global__ void transpose_naive(const float* in, float* out, int rows, int columns) {
  int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
  if (r < rows && c < columns) out[c * rows + r] = in[r * columns + c];
}
template <class T, int Padding> __device__ void through_tile(const T* in, T* out, int rows, int columns) {
  __shared__ T tile[32][32 + Padding];
  int x = threadIdx.x, c0 = blockIdx.x * 32, r0 = blockIdx.y * 32;
  for (int y = threadIdx.y; y < 32; y += 8)
    if (r0 + y < rows && c0 + x < columns) tile[y][x] = in[(r0 + y) * columns + c0 + x];
  __syncthreads();
  for (int y = threadIdx.y; y < 32; y += 8)
    if (c0 + y < columns && r0 + x < rows) out[(c0 + y) * rows + r0 + x] = tile[x][y];
}
__global__ void transpose_tiled(const float* in, float* out, int m, int n) { through_tile<float, 0>(in, out, m, n); }
__global__ void transpose_shorts(const short* in, short* out, int m, int n) { through_tile<short, 2>(in, out, m, n); }

//// softmax
__global__ void softmax(const float* in, float* out, int columns) {
  __shared__ float tops[4], sums[4];
  const float* row = in + blockIdx.x * columns;
  int t = threadIdx.x;
  float top = -1e30f, sum = 0;
  for (int c = t; c < columns; c += 128) top = fmaxf(top, row[c]);
  for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
  if (t % 32 == 0) tops[t / 32] = top;
  __syncthreads();
  top = fmaxf(fmaxf(tops[0], tops[1]), fmaxf(tops[2], tops[3]));
  for (int c = t; c < columns; c += 128) sum += expf(row[c] - top);
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (t % 32 == 0) sums[t / 32] = sum;
  __syncthreads();
  sum = sums[0] + sums[1] + sums[2] + sums[3];
  for (int c = t; c < columns; c += 128) out[blockIdx.x * columns + c] = expf(row[c] - top) / sum;
}

//// layer_norm
__global__ void layer_norm(const float4* in, const float* gain, float4* out, int rows) {
  int row = blockIdx.x * blockDim.y + threadIdx.y, t = threadIdx.x;
  if (row >= rows) return;
  float4 v = in[row * 32 + t];
  float sum = v.x + v.y + v.z + v.w, squares = v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  for (int step = 16; step; step /= 2) {
    sum += __shfl_xor_sync(~0u, sum, step);
    squares += __shfl_xor_sync(~0u, squares, step);
  }
  float mean = sum / 128, scale = rsqrtf(squares / 128 - mean * mean + 1e-5f);
  out[row * 32 + t] = make_float4((v.x - mean) * scale * gain[4 * t], (v.y - mean) * scale * gain[4 * t + 1],
                                  (v.z - mean) * scale * gain[4 * t + 2], (v.w - mean) * scale * gain[4 * t + 3]);
}

//// causal_attention
__global__ void causal_attention(const float* q, const float* k, const float* v, float* out, int d) {
  __shared__ float query[32], weights[64];
  int row = blockIdx.x, t = threadIdx.x;
  if (t < d) query[t] = q[row * d + t];
  __syncthreads();
  if (t <= row) {
    float score = 0;
    for (int i = 0; i < d; ++i) score += query[i] * k[t * d + i];
    weights[t] = __expf(score / 4);
  }
  __syncthreads();
  if (t >= d) return;
  float sum = 0, total = 0;
  for (int j = 0; j <= row; ++j) { sum += weights[j] * v[j * d + t]; total += weights[j]; }
  out[row * d + t] = sum / total;
}

//// flash_attention
#include <cuda_fp16.h>
__global__ void flash_attention(const half2* q, const half2* k, const half2* v, half2* out, int n) {
  __shared__ half2 keys[16][8], values[16][8];
  int row = blockIdx.x * 32 + threadIdx.x;
  float2 query[8], sum[8] = {};
  for (int i = 0; i < 8; ++i) query[i] = __half22float2(q[row * 8 + i]);
  float top = -1e30f, total = 0;
  for (int start = 0; start < n; start += 16) {
    for (int i = threadIdx.x; i < 128; i += 32) {
      keys[i / 8][i % 8] = k[start * 8 + i];
      values[i / 8][i % 8] = v[start * 8 + i];
    }
    __syncthreads();
    for (int j = 0; j < 16; ++j) {
      float score = 0;
      for (int i = 0; i < 8; ++i) {
        float2 key = __half22float2(keys[j][i]);
        score += query[i].x * key.x + query[i].y * key.y;
      }
      float higher = fmaxf(top, score / 4), fade = __expf(top - higher), weight = __expf(score / 4 - higher);
      for (int i = 0; i < 8; ++i) {
        float2 value = __half22float2(values[j][i]);
        sum[i] = make_float2(sum[i].x * fade + weight * value.x, sum[i].y * fade + weight * value.y);
      }
      total = total * fade + weight;
      top = higher;
    }
    __syncthreads();
  }
  for (int i = 0; i < 8; ++i) out[row * 8 + i] = __floats2half2_rn(sum[i].x / total, sum[i].y / total);
}

//// sparse
__global__ void spmv_by_thread(const int* starts, const int* columns, const float* a, const float* x, float* y, int n) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n) return;
  float sum = 0;
  for (int e = starts[row]; e < starts[row + 1]; ++e) sum += a[e] * x[columns[e]];
  y[row] = sum;
}
__global__ void spmv_by_warp(const int* starts, const int* columns, const float* a, const float* x, float* y, int n) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (row >= n) return;
  float sum = 0;
  for (int e = starts[row] + lane; e < starts[row + 1]; e += 32) sum += a[e] * __ldg(x + columns[e]);
  for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
  if (lane == 0) y[row] = sum;
}
__global__ void bfs_step(const int* starts, const int* edges, const bool* front, const bool* seen, bool* next, int n) {
  int node = blockIdx.x * blockDim.x + threadIdx.x;
  if (node < n && front[node])
    for (int e = starts[node]; e < starts[node + 1]; ++e)
      if (!seen[edges[e]]) next[edges[e]] = true;
}

//// n_body
__global__ void n_body(const float4* bodies, float3* pulls, int n) {
  __shared__ float4 others[64];
  int i = blockIdx.x * 64 + threadIdx.x;
  float4 me = bodies[i];
  float3 pull = {0, 0, 0};
  for (int start = 0; start < n; start += 64) {
    others[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int j = 0; j < 64; ++j) {
      float dx = others[j].x - me.x, dy = others[j].y - me.y, dz = others[j].z - me.z;
      float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1), force = others[j].w * inverse * inverse * inverse;
      pull.x += dx * force; pull.y += dy * force; pull.z += dz * force;
    }
    __syncthreads();
  }
  pulls[i] = pull;
}

//// fft
__global__ void fft(float2* data) {
  __shared__ float2 s[256];
  int t = threadIdx.x;
  data += blockIdx.x * 256;
  for (int i = t; i < 256; i += 128) s[__brev(i) >> 24] = data[i];
  for (int half = 1; half < 256; half *= 2) {
    __syncthreads();
    int k = t % half, low = 2 * (t - k) + k;
    float sine, cosine;
    sincospif(-float(k) / half, &sine, &cosine);
    float2 a = s[low], b = s[low + half], turned = {b.x * cosine - b.y * sine, b.x * sine + b.y * cosine};
    s[low] = {a.x + turned.x, a.y + turned.y};
    s[low + half] = {a.x - turned.x, a.y - turned.y};
  }
  __syncthreads();
  for (int i = t; i < 256; i += 128) data[i] = s[i];
}

//// mandelbrot
// In fixed point, with 12 bits after it: chaos would magnify any difference in rounding.
__global__ void mandelbrot(unsigned short* out, int width, int height) {
  int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (column >= width || row >= height) return;
  long long cx = 12288 * column / width - 8192, cy = 8192 * row / height - 4096, x = 0, y = 0;
  int steps = 0;
  for (; steps < 40 && x * x + y * y <= 4 << 24; ++steps) {
    long long next = ((x * x - y * y) >> 12) + cx;
    y = (2 * x * y >> 12) + cy;
    x = next;
  }
  out[row * width + column] = steps;
}

//// hash_table
__device__ unsigned home(unsigned key) { return key * 2654435761u >> 23; }
// The smaller key takes a contested slot, so the table does not depend on the order of arrival.
__global__ void hash_insert(const unsigned* keys, unsigned* table, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  for (unsigned key = keys[i], slot = home(key); key != ~0u; slot = (slot + 1) % 512) {
    unsigned old = atomicMin(&table[slot], key);
    if (old == key) return;
    key = max(key, old);
  }
}
__global__ void hash_find(const unsigned* keys, const unsigned* table, int* slots, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned slot = home(keys[i]);
  while (table[slot] != keys[i] && table[slot] != ~0u) slot = (slot + 1) % 512;
  slots[i] = table[slot] == keys[i] ? slot : -1;
}

//// edit_distance
__global__ void edit_distance(const char* a, int m, const char* b, int n, int* out) {
  __shared__ int diagonals[3][64];
  int i = threadIdx.x;
  for (int d = 0; d <= m + n; ++d) {
    int *now = diagonals[d % 3], *last = diagonals[(d + 2) % 3], *older = diagonals[(d + 1) % 3], j = d - i;
    if (i <= m && j >= 0 && j <= n) {
      if (i == 0 || j == 0) now[i] = d;
      else now[i] = min(min(last[i], last[i - 1]) + 1, older[i - 1] + (a[i - 1] != b[blockIdx.x * n + j - 1]));
    }
    __syncthreads();
  }
  if (i == 0) out[blockIdx.x] = diagonals[(m + n) % 3][m];
}

//// cholesky
__global__ void cholesky(double* matrices) {
  __shared__ double a[12][12];
  int c = threadIdx.x, r = threadIdx.y;
  double* matrix = matrices + blockIdx.x * 144;
  a[r][c] = matrix[r * 12 + c];
  for (int k = 0; k < 12; ++k) {
    if (r == k && c == k) a[k][k] = sqrt(a[k][k]);
    __syncthreads();
    if (c == k && r > k) a[r][k] /= a[k][k];
    __syncthreads();
    if (c > k && r >= c) a[r][c] -= a[r][k] * a[c][k];
  }
  matrix[r * 12 + c] = r >= c ? a[r][c] : 0;
}

//// floyd_warshall
__global__ void floyd_warshall(int* distances) {
  __shared__ int d[24][24];
  int x = threadIdx.x, y = threadIdx.y;
  d[y][x] = distances[y * 24 + x];
  for (int k = 0; k < 24; ++k) {
    __syncthreads();
    int through = d[y][k] + d[k][x];
    if (through < d[y][x]) d[y][x] = through;
  }
  distances[y * 24 + x] = d[y][x];
}

//// sgemm
__global__ void sgemm_naive(const float* a, const float* b, float* c, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[y * n + k] * b[k * n + x];
  c[y * n + x] = sum;
}
template <int Padding> __device__ void by_tiles(const float* a, const float* b, float* c, int n) {
  __shared__ float as[16][16 + Padding], bs[16][16 + Padding];
  int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * 16 + tx, y = blockIdx.y * 16 + ty;
  float sum = 0;
  for (int k0 = 0; k0 < n; k0 += 16) {
    as[ty][tx] = y < n && k0 + tx < n ? a[y * n + k0 + tx] : 0;
    bs[ty][tx] = x < n && k0 + ty < n ? b[(k0 + ty) * n + x] : 0;
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += as[ty][k] * bs[k][tx];
    __syncthreads();
  }
  if (x < n && y < n) c[y * n + x] = sum;
}
__global__ void sgemm_tiled(const float* a, const float* b, float* c, int n) { by_tiles<0>(a, b, c, n); }
__global__ void sgemm_padded(const float* a, const float* b, float* c, int n) { by_tiles<1>(a, b, c, n); }

//// sgemm_registers
__global__ void sgemm_registers(const float* a, const float* b, float* c, int n) {
  __shared__ float as[8][32], bs[8][32];
  int t = threadIdx.x, x = t % 8 * 4, y = t / 8 * 4, x0 = blockIdx.x * 32, y0 = blockIdx.y * 32;
  float sums[4][4] = {};
  for (int k0 = 0; k0 < n; k0 += 8) {
    for (int i = t; i < 256; i += 64) {
      as[i % 8][i / 8] = a[(y0 + i / 8) * n + k0 + i % 8];
      bs[i / 32][i % 32] = b[(k0 + i / 32) * n + x0 + i % 32];
    }
    __syncthreads();
    for (int k = 0; k < 8; ++k)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sums[i][j] += as[k][y + i] * bs[k][x + j];
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) c[(y0 + y + i) * n + x0 + x + j] = sums[i][j];
}

//// particles
struct Particle { float x, y, z, vx, vy, vz; int age; };
__global__ void particles(Particle* all, float dt, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Particle& p = all[i];
  p.x += dt * p.vx; p.y += dt * p.vy; p.z += dt * p.vz;
  if (p.z < 0) p.vz = -p.vz;
  ++p.age;
}

//// nearest_centre
__global__ void nearest_centre(const float3* points, const float3* centres, int* labels, int n, int k) {
  extern __shared__ float3 cached[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x < k) cached[threadIdx.x] = centres[threadIdx.x];
  __syncthreads();
  if (i >= n) return;
  float3 p = points[i];
  float least = 1e30f;
  int label = 0;
  for (int c = 0; c < k; ++c) {
    float dx = p.x - cached[c].x, dy = p.y - cached[c].y, dz = p.z - cached[c].z, far = dx * dx + dy * dy + dz * dz;
    if (far < least) { least = far; label = c; }
  }
  labels[i] = label;
}

//// grey
__global__ void grey(const unsigned char* rgb, uchar4* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned char level = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
  out[i] = make_uchar4(level, level, level, 255);
}

//// embedding
__global__ void embedding(const float4* table, const long long* tokens, float4* out, int vectors, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n * vectors; i += gridDim.x * blockDim.x)
    out[i] = table[tokens[i / vectors] * vectors + i % vectors];
}

//// running_median
__global__ void running_median(const int* in, int* out, int width, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, sorted[16];
  if (i + width > n) return;
  for (int k = 0; k < width; ++k) {
    int value = in[i + k], j = k;
    for (; j > 0 && sorted[j - 1] > value; --j) sorted[j] = sorted[j - 1];
    sorted[j] = value;
  }
  out[i] = sorted[width / 2];
}

//// cub_scan
#include <cub/block/block_scan.cuh>
__global__ void cub_scan(const int* in, int* out) {
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage storage;
  int items[4], first = 4 * (blockIdx.x * 128 + threadIdx.x);
  for (int i = 0; i < 4; ++i) items[i] = in[first + i];
  Scan(storage).InclusiveSum(items, items);
  for (int i = 0; i < 4; ++i) out[first + i] = items[i];
}

//// pipelined_gemv
__device__ void fetch(float* to, const float* from) {
  unsigned address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
  asm volatile("cp.async.commit_group;");
}
__global__ void pipelined_gemv(const float* x, const float* matrix, float* out, int rows) {
  __shared__ __align__(16) float stages[2][4][64];
  int t = threadIdx.x;
  float sum = 0;
  fetch(&stages[0][0][0] + 4 * t, matrix + 4 * t);
  for (int r = 0, stage = 0; r < rows; r += 4, stage ^= 1) {
    asm volatile("cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    if (r + 4 < rows) fetch(&stages[stage ^ 1][0][0] + 4 * t, matrix + (r + 4) * 64 + 4 * t);
    for (int i = 0; i < 4; ++i) sum += x[r + i] * stages[stage][i][t];
  }
  out[t] = sum;
}

//// wmma_gemm
#include <mma.h>
using namespace nvcuda;
__global__ void wmma_gemm(const half* a, const half* b, float* c, int n) {
  __shared__ __align__(32) half as[32][24], bs[16][40];
  int t = threadIdx.x, y = t / 64 * 16, x = t / 32 % 2 * 16, x0 = blockIdx.x * 32, y0 = blockIdx.y * 32;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::fill_fragment(sums, 0);
  for (int k0 = 0; k0 < n; k0 += 16) {
    for (int i = t; i < 512; i += 128) {
      as[i / 16][i % 16] = a[(y0 + i / 16) * n + k0 + i % 16];
      bs[i / 32][i % 32] = b[(k0 + i / 32) * n + x0 + i % 32];
    }
    __syncthreads();
    wmma::load_matrix_sync(left, &as[y][0], 24);
    wmma::load_matrix_sync(right, &bs[0][x], 40);
    wmma::mma_sync(sums, left, right, sums);
    __syncthreads();
  }
  wmma::store_matrix_sync(c + (y0 + y) * n + x0 + x, sums, n, wmma::mem_row_major);
}
