#include "records/timeline.hpp"

#include "util/json.hpp"

#include <fmt/format.h>

#include <cmath>

namespace gossip::app {

Timeline::Timeline(Communicator world, const std::string& path)
    : world_(std::move(world)), path_(path) {
  constexpr std::size_t max_events = 500'000;  // The limit is for all ranks together.
  if (path.empty()) return;
  world_.propagate_errors([&] {
    if (world_.rank() == 0) file_.emplace(path);
  });
  capacity_ = max_events / world_.size();
  world_.barrier();
  origin_ = world_.now();  // Clocks differ, but all ranks have just left the barrier.
  world_.observe([this](const Activity& activity) {
    // Headers, flag all-reduces and very short waits would clutter the timeline.
    const bool is_wait = std::string_view(activity.name) == "wait";
    if (is_wait ? activity.end - activity.start > 5e-6 : activity.peer < 0 || activity.bytes > 8)
      add(activity);
  });
}

Timeline::~Timeline() { world_.observe(nullptr); }

void Timeline::add(const Activity& activity) {
  if (events_.size() == capacity_) return;
  Event& event = events_.emplace_back(
      Event{{}, activity.start - origin_, activity.end - origin_, activity.peer, activity.bytes});
  std::string_view(activity.name).copy(event.name.data(), event.name.size() - 1);
}

void Timeline::write() {
  if (capacity_ == 0) return;
  world_.observe(nullptr);
  const std::size_t most = world_.all_reduce(events_.size(), Reduction::max);
  events_.resize(most);
  std::vector<Event> all = world_.start_gather<Event>(events_)();
  world_.propagate_errors([&] {
    if (world_.rank() != 0) return;
    // After a failure, another rank may write the file, or this one may write it again.
    if (!file_ || file_->size() > 0) file_.emplace(path_);
    file_->write(
        fmt::format(R"({{"displayTimeUnit":"ms","otherData":{{"truncated":{}}},"traceEvents":[)",
                    most == capacity_));
    for (int rank = 0; rank < world_.size(); ++rank)
      write_rank(rank, std::span(all).subspan(rank * most, most));
    file_->write("]}\n");
  });
}

// Events on one track must not overlap. Track 0 has the worker's own work, and each transfer takes
// the first other track that is free.
void Timeline::write_rank(int rank, std::span<Event> events) {
  const std::string host = world_.host(rank);
  const bool is_first = rank == 0;
  rank = world_.initial_rank(rank);  // The events name their peers by these ranks.
  const auto naming = [rank](const char* what, std::size_t track, const std::string& name) {
    return to_text(
        {{"ph", "M"}, {"name", what}, {"pid", rank}, {"tid", track}, {"args", {{"name", name}}}},
        -1);
  };
  std::string text = std::string(is_first ? 0 : 1, ',') +
                     naming("process_name", 0, fmt::format("rank {} on {}", rank, host));
  std::ranges::stable_sort(events, {},
                           [](const Event& event) { return std::pair(event.start, event.end); });
  std::vector<double> free_from{HUGE_VAL};
  for (const Event& event : events) {
    if (event.name[0] == 0) continue;
    std::size_t track = 0;
    if (event.bytes > 0) {
      track = std::ranges::find_if(free_from, [&](double time) { return time <= event.start; }) -
              free_from.begin();
      free_from.resize(std::max(free_from.size(), track + 1));
      free_from[track] = event.end;
    }
    const double start = std::round(1e9 * event.start) / 1e3;
    text += fmt::format(
        R"(,{{"ph":"X","name":"{}","cat":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f})",
        event.name.data(), track > 0 ? "transfer" : event.name.data(), rank, track, start,
        std::round(1e9 * event.end) / 1e3 - start);
    text +=
        event.peer < 0
            ? "}\n"
            : fmt::format(R"(,"args":{{"peer":{},"bytes":{}}}}})", event.peer, event.bytes) + '\n';
  }
  for (std::size_t track = 0; track < free_from.size(); ++track)
    text += ',' + naming("thread_name", track, track == 0 ? "work" : "transfer");
  file_->write(text);
}

}  // namespace gossip::app
