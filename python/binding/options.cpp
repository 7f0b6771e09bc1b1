// `gossip::Options`, with an attribute for each row of the option table.
#include "allocator.hpp"
#include "binding.hpp"

#include <gossip/option_table.hpp>

#include <bit>

namespace gossip::python {
namespace {

template <class T>
void def_option(nb::class_<Options>& options, const char* name, T Options::* member) {
  if constexpr (requires(T value) { value.object(); }) {
    using Object = std::remove_cvref_t<decltype(*std::declval<T>().object())>;
    options.def_prop_rw(
        name, [member](const Options& self) { return (self.*member).text(); },
        [member](Options& self, const SpecOrShared<Object>& given) {
          const auto* const spec = std::get_if<std::string>(&given);
          self.*member = spec ? T(*spec) : T(std::get<Shared<Object>>(given).object);
        });
  } else if constexpr (requires(T value) { value.has_value(); }) {
    options.def_rw(name, member, nb::arg().none());
  } else {
    options.def_rw(name, member);
  }
}

}  // namespace

void bind_options(nb::module_& module) {
  nb::class_<Options> options(module, "Options");
  nb::list local_step_options;
  for (const OptionEntry& entry : option_table()) {
    std::visit([&](auto member) { def_option(options, entry.name, member); }, entry.member);
    if (entry.topic == OptionEntry::Topic::local_step) local_step_options.append(entry.name);
  }
  module.attr("local_step_options") = local_step_options;
  options.def(nb::init<>())
      .def(
          "_set_allocator",
          [](Options& self, const std::optional<nb::callable>& allocate) {
            self.allocator = allocate ? allocator_from(*allocate) : Allocator();
          },
          "allocate"_a.none())
      .def_prop_rw(
          "stream", [](const Options& self) { return std::bit_cast<Address>(self.stream); },
          [](Options& self, Address stream) { self.stream = std::bit_cast<Stream>(stream); })
      .def(
          "check",
          [](const Options& self, int workers, bool for_mixer) {
            return check_options(self, workers, for_mixer);
          },
          "workers"_a, "for_mixer"_a, WithoutGil());
}

}  // namespace gossip::python
