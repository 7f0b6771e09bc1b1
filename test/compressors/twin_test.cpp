#include "test/support/inputs.hpp"
#include "test/support/scalar_twins.hpp"

#include <set>

namespace gossip::test {

TEST_CASE("every compressor matches its scalar reference, byte for byte on all instruction sets") {
  for (const std::string& spec : scalar::compressor_specs()) {
    const auto compressor = make_compressor(spec);
    for (const std::size_t length : awkward_lengths) {
      MessageOrigin origin{7, 3, 0, 2};
      for (const Floats& input : hard_inputs(length)) {
        ++origin.round;
        INFO(spec, ", length ", length, ", input ", origin.round);
        const Floats q = scalar::compress(spec, input, origin);
        Floats expected = gaussian(length, 99);
        for (std::size_t i = 0; i < length; ++i) expected[i] += -0.3F * q[i];

        std::set<std::vector<std::byte>> messages;
        on_each_instruction_set([&] {
          const auto message = encoded(*compressor, Unaligned(input).span(), origin);
          CHECK(message.size() == compressor->max_bytes(length));
          Unaligned target(gaussian(length, 99));
          compressor->decode_add(message, -0.3F, target.span(), origin);
          CHECK(target.holds(expected));
          CHECK(round_trip(*compressor, input, origin) == q);
          messages.insert(message);
        });
        CHECK(messages.size() == 1);
      }
    }
  }
}

TEST_CASE("an int block that is not finite has the same bytes everywhere, and spares the others") {
  constexpr std::size_t block = 64;
  for (const char* spec : {"int2", "int4", "int8"}) {
    const auto compressor = make_compressor(spec);
    Floats input = gaussian(1000, 1);
    const Floats clean = scalar::compress(spec, input, {});
    input[block + 5] = NAN;
    input[3 * block] = -INFINITY;
    const std::vector<std::byte> message = encoded(*compressor, input);
    on_each_instruction_set([&] {
      CHECK(encoded(*compressor, input) == message);
      const Floats q = round_trip(*compressor, input);
      for (std::size_t i = 0; i < q.size(); ++i) {
        const bool is_affected = i / block == 1 || i / block == 3;
        CHECK_MESSAGE((is_affected ? !std::isfinite(q[i]) : q[i] == clean[i]), spec, ", element ",
                      i);
      }
    });
  }
}

TEST_CASE("16-bit formats round every boundary to nearest even") {
  Floats values;
  for (std::uint32_t high = 0; high < 0x7F800; ++high) {  // The bits from fp16's half step up.
    for (const std::uint32_t low : {0U, 1U, 0xFFFU}) {
      values.push_back(std::bit_cast<float>(high << 12 | low) * (high % 3 == 0 ? -1.0F : 1.0F));
    }
  }
  for (const char* spec : {"fp16", "bf16"}) {
    const Floats expected = scalar::compress(spec, values, {});
    on_each_instruction_set([&] {
      const auto compressor = make_compressor(spec);
      CHECK(round_trip(*compressor, values) == expected);
      CHECK(std::isnan(round_trip(*compressor, {NAN})[0]));
    });
  }
  CHECK(round_trip(*make_compressor("fp16"), {1e9F, -INFINITY}) == Floats{65504, -65504});
}

}  // namespace gossip::test
