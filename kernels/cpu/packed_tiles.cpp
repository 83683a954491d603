#include "kernels/cpu/packed_tiles.h"

#include <omp.h>

#include <array>
#include <dnnl.hpp>
#include <map>

#include "core/errors.h"

namespace bert::cpu {

#if DNNL_VERSION_MAJOR >= 3

namespace {

// oneDNN plans for as many threads as OpenMP's settings allow. This allows one until it is destroyed.
class OneLibraryThread {
 public:
  OneLibraryThread() { omp_set_num_threads(1); }
  OneLibraryThread(const OneLibraryThread&) = delete;
  OneLibraryThread& operator=(const OneLibraryThread&) = delete;
  ~OneLibraryThread() { omp_set_num_threads(earlier_); }

 private:
  int earlier_ = omp_get_max_threads();
};

// The matmuls that one thread has used. oneDNN compiles each shape once, and shares the code among the threads.
class Matmuls {
 public:
  void run(const PackedTiles& tiles) {
    const OneLibraryThread alone;
    const std::array shape{tiles.rows, tiles.columns, tiles.depth, static_cast<int64_t>(tiles.write)};
    auto found = known_.find(shape);
    if (found == known_.end()) found = known_.emplace(shape, compile(tiles)).first;
    const Matmul& matmul = found->second;
    matmul.left.set_data_handle(const_cast<Bf16*>(tiles.left));
    matmul.right.set_data_handle(const_cast<Bf16*>(tiles.right));
    matmul.sums.set_data_handle(tiles.sums);
    // C++'s own call would build a hash table each time.
    const std::array<dnnl_exec_arg_t, 4> arguments{{{DNNL_ARG_SRC, matmul.left.get()},
                                                    {DNNL_ARG_WEIGHTS, matmul.right.get()},
                                                    {DNNL_ARG_DST, matmul.sums.get()},
                                                    {DNNL_ARG_SCRATCHPAD, scratchpad_.get()}}};
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(matmul.primitive.get(), stream_.get(), arguments.size(), arguments.data()),
        "the matmul did not run");
  }

 private:
  using Memory = dnnl::memory;
  struct Matmul {
    dnnl::matmul primitive;
    Memory left, right, sums;
  };

  static const dnnl::engine& engine() {
    static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
    return cpu;
  }

  static Memory bytes(size_t count) {
    return {{{static_cast<int64_t>(count)}, Memory::data_type::u8, Memory::format_tag::a}, engine()};
  }

  Matmul compile(const PackedTiles& tiles) {
    const Memory::desc left({tiles.rows, tiles.depth}, Memory::data_type::bf16, Memory::format_tag::ab);
    const Memory::desc right({tiles.depth, tiles.columns}, Memory::data_type::bf16, Memory::format_tag::BA16a64b2a);
    const Memory::desc sums({tiles.rows, tiles.columns}, Memory::data_type::f32, Memory::format_tag::ab);
    dnnl::post_ops then;
    if (tiles.write == Write::accumulate) then.append_sum();
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(then);
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::matmul::primitive_desc plan(engine(), left, right, sums, attributes);
    // Its plain loops would give the right result, a thousand times too slowly.
    if (std::string_view(plan.impl_info_str()).starts_with("ref")) {
      throw dnnl::error(dnnl_unimplemented, "it has no fast kernel for this shape");
    }
    const size_t needed = plan.scratchpad_desc().get_size();
    if (needed > scratchpad_.get_desc().get_size()) scratchpad_ = bytes(needed);
    const auto unbound = [](const Memory::desc& layout) { return Memory(layout, engine(), DNNL_MEMORY_NONE); };
    return {dnnl::matmul(plan), unbound(left), unbound(right), unbound(sums)};
  }

  dnnl::stream stream_{engine()};
  Memory scratchpad_ = bytes(1);
  std::map<std::array<int64_t, 4>, Matmul> known_;
};

}  // namespace

// oneDNN's answer heeds ONEDNN_MAX_CPU_ISA, and whether Linux lets this process use AMX.
std::string_view bf16_instructions() {
  const auto has = [](dnnl::cpu_isa wanted) {
    static const auto effective = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
    return (effective & static_cast<unsigned>(wanted)) == static_cast<unsigned>(wanted);
  };
  if (has(dnnl::cpu_isa::avx512_core_amx)) return "AMX";
  return has(dnnl::cpu_isa::avx512_core_bf16) ? "AVX512-BF16" : "";
}

void multiply_with_onednn(const PackedTiles& tiles) try {
  thread_local Matmuls matmuls;
  matmuls.run(tiles);
} catch (const dnnl::error& error) {
  fail("oneDNN failed a {} x {} x {} product in bf16: {}. Pass precision=fp32", tiles.rows, tiles.columns, tiles.depth,
       error.what());
}

#else

std::string_view bf16_instructions() { return ""; }
void multiply_with_onednn(const PackedTiles& /*tiles*/) { fail("products in bf16 need oneDNN 3"); }

#endif

bool has_bf16_library() { return DNNL_VERSION_MAJOR >= 3; }

}  // namespace bert::cpu
