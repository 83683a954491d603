// Prints the least seconds that oneDNN takes for one product in fp32, by its sgemm or by its matmul. It gets every
// advantage: its operands are warm, and the matmul's right factor is packed beforehand where that is a weight.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <dnnl.hpp>
#include <string>
#include <vector>

#include "core/stopwatch.h"

namespace {

struct Shape {
  int64_t rows, columns, depth;
  char left, right;  // 'N' as stored, or 'T' transposed
};

template <class Call>
double least_seconds(const Call& call) {
  double least = 1e9;
  const bert::Stopwatch all;
  for (int trial = 0; trial < 3 || all.seconds() < 0.2; ++trial) {
    const bert::Stopwatch watch;
    call();
    least = std::min(least, watch.seconds());
  }
  return least;
}

double time_product(const Shape& shape) {
  const auto& [rows, columns, depth, left_order, right_order] = shape;
  std::vector<float> left(rows * depth, 0.5F), right(depth * columns, 0.25F), result(rows * columns);
  const double sgemm = least_seconds([&] {
    dnnl::sgemm(shape.left, shape.right, shape.rows, shape.columns, shape.depth, 1, left.data(),
                shape.left == 'N' ? shape.depth : shape.rows, right.data(),
                shape.right == 'N' ? shape.columns : shape.depth, 0, result.data(), shape.columns);
  });
#if DNNL_VERSION_MAJOR >= 3
  using Memory = dnnl::memory;
  using Order = Memory::format_tag;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto layout = [](int64_t down, int64_t across, Order order) {
    return Memory::desc({down, across}, Memory::data_type::f32, order);
  };
  const bool has_weight = left_order == 'N';
  const dnnl::matmul::primitive_desc plan(engine, layout(rows, depth, has_weight ? Order::ab : Order::ba),
                                          layout(depth, columns, has_weight ? Order::any : Order::ab),
                                          layout(rows, columns, Order::ab));
  Memory plain(layout(depth, columns, right_order == 'N' ? Order::ab : Order::ba), engine, right.data());
  Memory packed(plan.weights_desc(), engine);
  dnnl::reorder(plain, packed).execute(stream, plain, packed);
  const dnnl::matmul matmul(plan);
  const std::unordered_map<int, Memory> arguments{{DNNL_ARG_SRC, {plan.src_desc(), engine, left.data()}},
                                                  {DNNL_ARG_WEIGHTS, packed},
                                                  {DNNL_ARG_DST, {plan.dst_desc(), engine, result.data()}}};
  return std::min(sgemm, least_seconds([&] { matmul.execute(stream, arguments); }));
#else
  return sgemm;
#endif
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 5 || (words[4] != "NT" && words[4] != "NN" && words[4] != "TN")) {
    std::fputs("Usage: onednn_products THREADS ROWS COLUMNS DEPTH NT|NN|TN\n", stderr);
    return 2;
  }
  omp_set_num_threads(std::stoi(words[0]));
  fmt::print("{}\n",
             time_product({std::stol(words[1]), std::stol(words[2]), std::stol(words[3]), words[4][0], words[4][1]}));
} catch (const std::exception& error) {
  std::fprintf(stderr, "onednn_products: %s\n", error.what());
  return 1;
}
