#pragma once

#include "data/source.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>

namespace gossip::app {

/// Consecutive tokens, which are either bytes or 16-bit numbers. Copies share their memory.
struct TokenRun {
  std::shared_ptr<const void> owner;
  std::span<const std::uint8_t> bytes{};
  std::span<const std::uint16_t> numbers{};

  [[nodiscard]] std::size_t size() const { return bytes.size() + numbers.size(); }
  [[nodiscard]] int operator[](std::size_t i) const {
    return bytes.empty() ? numbers[i] : bytes[i];
  }
  [[nodiscard]] TokenRun slice(std::size_t first, std::size_t count) const {
    if (bytes.empty()) return {owner, {}, numbers.subspan(first, count)};
    return {owner, bytes.subspan(first, count)};
  }
};

/// The data of `--model gpt`.
struct TokenData {
  [[nodiscard]] const std::vector<TokenRun>& of(Part part) const {
    return runs[static_cast<int>(part)];
  }
  [[nodiscard]] std::vector<TokenRun>& of(Part part) { return runs[static_cast<int>(part)]; }

  std::array<std::vector<TokenRun>, 3> runs;
  bool is_bytes = false;
  /// 256 for bytes, and otherwise one more than the largest token.
  int vocabulary = 0;
  std::string fingerprint;
  std::vector<std::string> notes;
};

/// Reads text as bytes, or `.bin` files of tokens. Without test data it holds some out.
TokenData load_tokens(const DataRequest& request);

/// Maps a file of `uint16` tokens: nanoGPT's, which has no header, or llm.c's, which has one.
TokenRun map_token_file(const std::filesystem::path& path);

/// Joins text files, and all text files under folders, in order of name. It adds a note about the
/// files in those folders that are not text, and leaves out `excluded` if it is under one of them.
TokenRun read_text_as_bytes(const std::vector<std::filesystem::path>& paths,
                            const std::filesystem::path& excluded, std::vector<std::string>& notes);

/// Cuts runs into windows of `context` predictions. No window spans two runs, and each token but a
/// run's first is predicted in exactly one window.
class TokenWindows {
 public:
  TokenWindows(std::vector<TokenRun> runs, std::size_t context)
      : runs_(std::move(runs)), context_(context) {
    std::erase_if(runs_, [](const TokenRun& run) { return run.size() < 2; });
    for (const TokenRun& run : runs_) starts_.push_back(size() + (run.size() - 2) / context + 1);
  }

  [[nodiscard]] std::size_t size() const { return starts_.back(); }

  /// Returns the window's `context + 1` tokens, or fewer at the end of a run.
  [[nodiscard]] TokenRun operator[](std::size_t window) const {
    const std::size_t index = std::ranges::upper_bound(starts_, window) - starts_.begin() - 1;
    const std::size_t first = (window - starts_[index]) * context_;
    return runs_[index].slice(first, std::min(context_ + 1, runs_[index].size() - first));
  }

 private:
  std::vector<TokenRun> runs_;
  std::size_t context_;
  std::vector<std::size_t> starts_{0};  // the first window of each run, and then their number
};

}  // namespace gossip::app
