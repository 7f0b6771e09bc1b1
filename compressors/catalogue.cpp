#include "compressors/built_in.hpp"

namespace gossip {
namespace {

using namespace compressors;

Catalogue<CompressorMaker>& catalogue() {
  static Catalogue<CompressorMaker> table(
      "compressor",
      {
          {{"none", "none", "none", "32 bits an element"}, none},
          {{"fp16", "fp16", "fp16", "half precision; saturates"}, fp16},
          {{"bf16", "bf16", "bf16", "bfloat16"}, bf16},
          {{"int8", "int8[:block=64]", "int8", "8.5 bits per element; sgp takes it too"}, int8},
          {{"int4", "int4[:block=64]", "int4", "4.5 bits per element"}, int4},
          {{"int2", "int2[:block=64]", "int2", "2.5 bits per element"}, int2},
          {{"rotated-sign", "rotated-sign[:block=256]", "rotated-sign",
            "signs after a random rotation; 1.125 bits per element"},
           rotated_sign},
          {{"topk", "topk:FRACTION", "topk:0.1", "keeps the largest in magnitude"}, topk},
          {{"randk", "randk:FRACTION[:unbiased]", "randk:0.1", "keeps a random subset"}, randk},
          {{"sign", "sign[:block=N]", "sign", "signs, and the mean magnitude"}, sign},
          {{"qsgd", "qsgd:BITS[:block=N][:unbiased]", "qsgd:4", "random rounding to 2 to 17 bits"},
           qsgd},
      });
  return table;
}

}  // namespace

std::shared_ptr<const Compressor> make_compressor(std::string_view spec) {
  return catalogue().make(spec);
}

void register_compressor(Listing listing, CompressorMaker maker) {
  catalogue().add({std::move(listing), std::move(maker)});
}

std::vector<Listing> known_compressors() { return catalogue().listings(); }

}  // namespace gossip
