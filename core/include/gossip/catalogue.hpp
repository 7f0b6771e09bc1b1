#pragma once

#include <gossip/spec.hpp>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gossip {

/// What help texts, messages and parameterised tests know of a named thing.
struct Listing {
  std::string name;
  std::string usage;    // "topk:FRACTION"
  std::string example;  // a complete spec, "topk:0.1"; empty if that needs a file
  std::string summary;
};

/// The known name that `name` is most likely a misspelling of, or "" if none is close.
std::string nearest_name(std::string_view name, const std::vector<std::string>& known);

/// Throws an InputError that suggests the nearest name and lists all.
[[noreturn]] void refuse_unknown(std::string_view kind, std::string_view name,
                                 const std::vector<std::string>& known);

/// Throws an InputError if no spec could name `added`, or its name is taken.
void check_new_name(std::string_view kind, const Listing& added, const std::vector<Listing>& known);

/// The table of all topologies, or all compressors, and so on. `Recipe` says how to build one.
template <class Recipe>
class Catalogue {
 public:
  struct Entry {
    Listing listing;
    Recipe recipe;
  };

  Catalogue(std::string kind, std::vector<Entry> entries)
      : kind_(std::move(kind)), entries_(std::move(entries)) {}

  /// No other thread may be using the catalogue.
  void add(Entry entry) {
    check_new_name(kind_, entry.listing, listings());
    if (entry.listing.usage.empty()) entry.listing.usage = entry.listing.name;
    entries_.push_back(std::move(entry));
  }

  [[nodiscard]] std::vector<Listing> listings() const {
    std::vector<Listing> all;
    for (const Entry& entry : entries_) all.push_back(entry.listing);
    return all;
  }

  /// The recipe that `text` names, and the parts of `text` for it to read.
  [[nodiscard]] std::pair<const Recipe&, Spec> look_up(std::string_view text) const {
    Spec spec(kind_, text);
    std::vector<std::string> known;
    for (const Entry& entry : entries_) {
      if (entry.listing.name == spec.name()) {
        spec.set_usage(entry.listing.usage);
        return {entry.recipe, spec};
      }
      known.push_back(entry.listing.name);
    }
    refuse_unknown(kind_, spec.name(), known);
  }

  /// Calls the recipe that `text` names, and refuses any part of `text` that it did not read.
  template <class... Arguments>
  [[nodiscard]] auto make(std::string_view text, const Arguments&... arguments) const {
    auto [recipe, spec] = look_up(text);
    auto product = recipe(spec, arguments...);
    if constexpr (requires { product.get(); }) {
      if (product == nullptr) spec.fail("its maker returned nothing");
    }
    spec.finish();
    return product;
  }

 private:
  std::string kind_;
  std::vector<Entry> entries_;
};

}  // namespace gossip
