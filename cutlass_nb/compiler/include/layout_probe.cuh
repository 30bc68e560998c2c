// Runs a C++ layout at each of its coordinates, for cn.from_cpp. PROBE_CUTE is defined if CuTe has been included.
#pragma once

#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace layout_probe {

constexpr int MaxRank = 8;

// Mirrored by _PROBLEM in cpp_layouts.py.
struct Problem {
  long long extent[MaxRank], stride[MaxRank], has_stride;  // given
  long long rank, extents_wanted, strides_wanted, needs_stride, element_bits, sizes[MaxRank];  // found
};

template <template <class> class Use, class T, class = void> constexpr bool has = false;
template <template <class> class Use, class T> constexpr bool has<Use, T, cuda::std::void_t<Use<T>>> = true;
template <class T> using Coordinate = typename T::TensorCoord;
template <class T> using Packed = decltype(T::packed(Coordinate<T>()));
template <class T> using Strided = decltype(T(typename T::Stride()), T::Stride::kRank);

template <int... Axis> using Axes = cuda::std::integer_sequence<int, Axis...>;

template <class T, int... Axis>
constexpr int rank_of(Axes<Axis...> = {}) {
  if constexpr (has<Coordinate, T>) return Coordinate<T>::kRank;
  else if constexpr (cuda::std::is_invocable_v<T, decltype(Axis)...>) return sizeof...(Axis);
  else if constexpr (sizeof...(Axis) < MaxRank) return rank_of<T>(Axes<Axis..., sizeof...(Axis)>{});
  else return 0;
}

template <class Coord>
Coord to_coord(const long long* parts) {
  Coord coord;
  for (int axis = 0; axis < Coord::kRank; ++axis) coord[axis] = parts[axis];
  return coord;
}

// A class in the manner of CUTLASS 2.x, or any struct that is called on integers.
template <class T, class = void>
struct Probe {
  static constexpr int Rank = rank_of<T>(Axes<>{});
  static_assert(Rank > 0, "A layout needs an operator() that takes its TensorCoord, or 1 to 8 integers");

  static T make(Problem& problem) {
    if constexpr (has<Strided, T>) {
      problem.strides_wanted = T::Stride::kRank;
      problem.needs_stride = !has<Packed, T>;
      if constexpr (has<Packed, T>) {
        if (!problem.has_stride) return T::packed(to_coord<Coordinate<T>>(problem.extent));
      }
      return T(to_coord<typename T::Stride>(problem.stride));
    } else if constexpr (has<Packed, T>) {
      return T::packed(to_coord<Coordinate<T>>(problem.extent));
    } else {
      return T{};
    }
  }

  static void measure(T, Problem& problem) {
    problem.extents_wanted = Rank;
    for (int axis = 0; axis < Rank; ++axis) problem.sizes[axis] = problem.extent[axis];
  }

  template <int... Axis>
  static long long offset(T layout, const long long* at, Axes<Axis...>) {
    if constexpr (has<Coordinate, T>) return layout(to_coord<Coordinate<T>>(at));
    else return layout(int(at[Axis])...);
  }
};

#ifdef PROBE_CUTE
// Gives each run-time integer of a shape or a stride the value at its own position, and says how many that takes.
template <class Tuple>
Tuple filled(const long long* values, long long& wanted) {
  Tuple tuple{};
  int position = 0;
  cute::for_each_leaf(tuple, [&](auto&& leaf) {
    if constexpr (!cute::is_static<decltype(leaf)>::value) leaf = position < MaxRank ? values[position] : 1;
    ++position;
  });
  if (!cute::is_static<Tuple>::value) wanted = position;
  return tuple;
}

template <class Shape, class Stride>
auto construct(cute::Layout<Shape, Stride>*, Problem& problem) {
  problem.needs_stride = !cute::is_static<Stride>::value;
  return cute::make_layout(filled<Shape>(problem.extent, problem.extents_wanted),
                           filled<Stride>(problem.stride, problem.strides_wanted));
}

template <class Outer, class Offset, class Inner>
auto construct(cute::ComposedLayout<Outer, Offset, Inner>*, Problem& problem) {
  static_assert(cute::is_static<Outer>::value && cute::is_static<Offset>::value,
                "This type leaves an offset or an outer layout to run time: give the expression that makes the layout");
  return cute::ComposedLayout<Outer, Offset, Inner>({}, {}, construct(static_cast<Inner*>(nullptr), problem));
}

template <class T>
struct Probe<T, cuda::std::enable_if_t<cute::is_layout<T>::value>> {
  static constexpr int Rank = T::rank;
  static_assert(Rank <= MaxRank, "A layout may have at most 8 top-level modes");

  static T make(Problem& problem) { return construct(static_cast<T*>(nullptr), problem); }

  static void measure(T layout, Problem& problem) {
    int axis = 0;
    cute::for_each(cute::wrap(cute::shape(layout)), [&](auto mode) { problem.sizes[axis++] = cute::size(mode); });
  }

  template <int... Axis>
  static long long offset(T layout, const long long* at, Axes<Axis...>) {
    if constexpr (Rank == 1) return layout(int(at[0]));
    else return layout(cute::make_coord(int(at[Axis])...));
  }
};

// A swizzle that is flagged to act on a pointer acts on bytes.
template <class Swizzle, int Bits, class Inner>
auto on_elements(cute::ComposedLayout<Swizzle, cute::smem_ptr_flag_bits<Bits>, Inner> layout, Problem& problem) {
  problem.element_bits = Bits;
  return cute::as_position_independent_swizzle_layout(layout);
}
#endif

template <class T>
T on_elements(T layout, Problem&) { return layout; }

template <class T>
T make(Problem& problem) { return Probe<T>::make(problem); }

// Describes the layout if `count` is 0, and otherwise lists that many offsets, last axis fastest.
template <class Given>
void run(Given given, Problem& problem, Problem* description, long long* offsets, long long count) {
  auto layout = on_elements(given, problem);
  using Kind = Probe<decltype(layout)>;
  problem.rank = Kind::Rank;
  Kind::measure(layout, problem);
  if (count == 0) *description = problem;

  long long index = blockIdx.x * blockDim.x + threadIdx.x, at[Kind::Rank];
  if (index >= count) return;
  for (int axis = Kind::Rank - 1, rest = index; axis >= 0; --axis) {
    at[axis] = rest % int(problem.sizes[axis]);
    rest /= int(problem.sizes[axis]);
  }
  offsets[index] = Kind::offset(layout, at, cuda::std::make_integer_sequence<int, Kind::Rank>{});
}

}  // namespace layout_probe
