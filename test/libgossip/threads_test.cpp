#include "libgossip/backend/backend.hpp"
#include "libgossip/backend/cpu/work_partition.hpp"
#include "test/support/inputs.hpp"

namespace gossip::test {

TEST_CASE("a partition covers each element once, and gives all threads about the same work") {
  const Layout layout({5, 3'000'001, 0, 200'000, 70'000, 300'000});
  for (const std::size_t threads : {2, 3, 8}) {
    cpu::TensorPartition partition = cpu::partition_by_tensors(layout, threads, /*may_share=*/true);
    REQUIRE(partition.shared.size() == 1);
    std::size_t end = 0;
    for (const cpu::Piece& piece : partition.shared.front()) {
      CHECK(piece.first == std::exchange(end, piece.first + piece.size));
      CHECK(piece.first % formats::largest_block == 0);
      CHECK(piece.size <= layout.size(1) / threads + formats::largest_block);
    }
    CHECK(end == layout.size(1));
    for (const auto& pieces : partition.whole) {
      for (const cpu::Piece& piece : pieces) end += piece.size;
    }
    CHECK(end == layout.elements());
    CHECK(cpu::partition_by_tensors(layout, threads, /*may_share=*/false).shared.empty());
  }
}

TEST_CASE("threads that share a tensor write the message of one thread, and decode it alike") {
  constexpr std::size_t length = 400'001;
  const std::unique_ptr<Backend> backend = make_cpu_backend(Layout({length}), 3);
  // In this order the inputs make top-k's estimate hit, miss, and meet ties in all three ranges.
  const std::vector<Floats> all = hard_inputs(length);
  const std::vector<Floats> inputs{all[0], all[1], all[5], all[6], all[2]};
  for (const char* spec : {"topk:0.01", "topk:0.00001", "randk:0.01", "sign:block=200000", "qsgd:4",
                           "qsgd:4:block=700", "int2", "rotated-sign:block=4096"}) {
    const auto compressor = make_compressor(spec);
    const std::unique_ptr<Codec> codec = backend->make_codec(compressor);
    Message message;
    for (std::int64_t round = 0; Floats input : inputs) {
      INFO(std::string(spec), ", input ", round);
      backend->prepare_message(message, *codec, {.round = round++});
      Pass pass;
      pass.encode(message, Vector{input.data()});
      backend->run(pass);
      const std::vector<std::byte> expected = encoded(*compressor, input, message.origin);
      CHECK(std::ranges::equal(message.bytes.as().first(message.size), expected));

      Floats decoded(length);
      pass.decode_add({decoded.data()}, 1, message);
      backend->run(pass);
      Floats alone(length);
      compressor->decode_add(expected, 1, alone, message.origin);
      CHECK((decoded == alone));
    }
  }
}

}  // namespace gossip::test
