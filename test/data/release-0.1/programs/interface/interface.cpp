// Uses the public declarations of libgossip 0.1. It runs on three ranks, and writes into the
// working directory.
#include <gossip/analysis.hpp>
#include <gossip/buffer.hpp>
#include <gossip/buffers.hpp>
#include <gossip/catalogue.hpp>
#include <gossip/checkpoint.hpp>
#include <gossip/checksum.hpp>
#include <gossip/communicator.hpp>
#include <gossip/compressor.hpp>
#include <gossip/device.hpp>
#include <gossip/diagnosis.hpp>
#include <gossip/error.hpp>
#include <gossip/gossip.hpp>
#include <gossip/gossiper.hpp>
#include <gossip/launcher.hpp>
#include <gossip/mixer.hpp>
#include <gossip/mixing.hpp>
#include <gossip/mpi.hpp>
#include <gossip/optimizer.hpp>
#include <gossip/options.hpp>
#include <gossip/output_file.hpp>
#include <gossip/parameter.hpp>
#include <gossip/peer_schedule.hpp>
#include <gossip/permutation.hpp>
#include <gossip/plugin.hpp>
#include <gossip/random.hpp>
#include <gossip/safetensors.hpp>
#include <gossip/schedule.hpp>
#include <gossip/simulate.hpp>
#include <gossip/spec.hpp>
#include <gossip/text.hpp>
#include <gossip/text_file.hpp>
#include <gossip/topology.hpp>
#include <gossip/version.hpp>
#include <gossip/view.hpp>

#include <cstring>
#include <iostream>

using namespace gossip;
using Floats = std::vector<float>;

#define EXPECT(...)                                                    \
  if (!(__VA_ARGS__)) {                                                \
    std::cerr << "line " << __LINE__ << ": " #__VA_ARGS__ " is false\n"; \
    abort_job(1);                                                      \
  }

bool is_near(double a, double b) { return std::abs(a - b) < 1e-5; }

template <class Work>
bool is_refused(const Work& work) {
  try {
    work();
  } catch (const InputError&) {
    return true;
  }
  return false;
}

class OneWay final : public Topology {
 public:
  explicit OneWay(int workers) : Topology("one-way", workers, {1, false, true, true, false, 1}) {}
  void out_edges(int worker, std::int64_t, std::vector<Edge>& edges) const override {
    edges.push_back({(worker + 1) % workers(), 1, 0});
  }
  void in_edges(int worker, std::int64_t, std::vector<Edge>& edges) const override {
    edges.push_back({.peer = (worker + workers() - 1) % workers(), .multiplicity = 1, .weight = 0});
  }
  int out_degree(int, std::int64_t) const override { return 1; }
  std::shared_ptr<const Topology> with_peers(int) const override {
    return std::make_shared<OneWay>(workers());
  }
  std::vector<std::string> notes() const override { return {"one way"}; }
};

class Half final : public Mixing {
 public:
  std::string name() const override { return "half"; }
  Weights prepare(const Topology&) const override {
    const EdgeWeight of = [](int, const Edge&, std::int64_t) { return 0.5; };
    return {.of = of, .name = "half", .always_mixes = true, .same_for_all = true, .notes = {}};
  }
};

class Verbatim final : public Compressor {
 public:
  std::string name() const override { return "verbatim"; }
  std::size_t max_bytes(std::size_t elements) const override { return 4 * elements; }
  std::size_t encode(std::span<const float> values, std::span<std::byte> message,
                     const Origin&) const override {
    std::memcpy(message.data(), values.data(), values.size_bytes());
    return values.size_bytes();
  }
  void decode_add(std::span<const std::byte> message, float scale, std::span<float> target,
                  const Origin&) const override {
    const auto* const values = reinterpret_cast<const float*>(message.data());
    for (std::size_t i = 0; i < target.size(); ++i) target[i] += scale * values[i];
  }
  Traits traits() const override { return {.loss = Loss::heavy, .fixed_size = true, .sparse = false}; }
  Stability stability(std::size_t) const override {
    return {.stand_in = nullptr, .scale = 1, .directed_limit = 1, .keep_to_limit = false};
  }
  std::unique_ptr<TileEncoder> tile_encoder() const override { return Compressor::tile_encoder(); }
  std::unique_ptr<TileDecoder> tile_decoder() const override { return Compressor::tile_decoder(); }
};

void use_utilities() {
  EXPECT(split(version(), '.').size() == 3 && restart_count() == 0 && plugin_interface >= 1);
  EXPECT(parse_number("1.5") == 1.5 && parse_integer("7") == 7 && trim(" a ") == "a");
  EXPECT(lower_case("Ab") == "ab" && format_bytes(1.5 * (1 << 30)) == "1.5 GiB");
  EXPECT(is_refused([] { load_plugin("missing.so"); }));
  const PeerError error("lost", Error::Scope::all_workers);
  EXPECT(error.scope() != Error::Scope::this_worker);

  EXPECT(make_folder("files"));
  OutputFile file("files/a", 0);
  file.write("123456789");
  file.sync();
  replace_file("files/b", "a\r\n");
  sync_folder("files");
  EXPECT(file.size() == 9 && read_text_file("files/b", "note", 100) == "a\n");
  EXPECT(Checksum().add_file("files/a").text() == "cbf43926");
  EXPECT(Checksum().add(std::string("123456789")).value() == 0xCBF43926);

  const Random random = Random(1).fork(2);
  EXPECT(random.bits(0) != random.bits(1) && random.below(3, 0) < 3 && random.uniform(0) < 1);
  EXPECT(std::isfinite(random.normal(0)));
  const Permutation permutation(10, random);
  EXPECT(permutation.position_of(permutation.at(3)) == 3);

  Spec spec("thing", "a:2:x=0.5:y=z:flag:rest");
  spec.set_usage("a:N");
  EXPECT(spec.name() == "a" && spec.take_flag("flag") && spec.take_integer("", 0, 9) == 2);
  EXPECT(spec.take_number("x") == 0.5 && spec.take("y") == "z" && spec.take_rest() == "rest");
  spec.finish();
  EXPECT(is_refused([&] { spec.fail("no"); }) && nearest_name("rnig", {"ring"}) == "ring");
  Catalogue<std::function<int(Spec&)>> numbers("number", {});
  numbers.add({{.name = "one", .usage = "one", .example = "one", .summary = "1"}, [](Spec&) { return 1; }});
  EXPECT(numbers.make("one") == 1 && numbers.look_up("one").second.name() == "one");
  EXPECT(is_refused([&] { check_new_name("number", {"one"}, numbers.listings()); }));
  EXPECT(is_refused([] { refuse_unknown("number", "two", {"one"}); }));

  const Device cpu = choose_device("cpu", 0);
  const CudaDevices gpus = find_cuda_devices();
  EXPECT(cpu == Device::cpu() && cpu.kind == Device::Kind::cpu && Device::cuda(1).is_cuda());
  EXPECT(to_string(Device::cuda(1)) == "cuda:1" && (gpus.count > 0 || !gpus.why_none.empty()));
  const Buffer buffer = copy_to(cpu, Floats{1, 2});
  float second = 0;
  copy_bytes(&second, buffer.slice(4, 4).data(), 4, buffer.device(), Stream{});
  EXPECT(second == 2 && Buffer::copy_of(buffer.as()).as<float>()[0] == 1 && host_memory() > 0);
  EXPECT(Buffer::on_host(8).size() == Buffer::on(cpu, 8).size());

  Floats values{1, 2, 3, 4};
  const View view(values.data(), values.size(), cpu);
  const ConstView constant = view;
  EXPECT(constant.data == BasicView<float>(values).data && constant.size == 4 && constant.device == cpu);
  replace_file("files/c", to_safetensors({{"w", view, {}, {2, 2}}}, {{"by", "me"}}, Stream{}));
  const SafetensorsFile stored("files/c");
  const SafetensorsFile::Entry& entry = stored.entries().at("w");
  EXPECT(entry.dtype == "F32" && entry.shape.size() == 2 && entry.bytes == 16 && entry.offset > 0);
  Floats read(4);
  stored.read("w", read.data(), 16, cpu, Stream{});
  EXPECT(read == values && stored.floats("w") == values && stored.bytes("w").size() == 16);
  EXPECT(stored.metadata().at("by") == "me");
}

void use_graphs() {
  const TopologyMaker one_way = [](Spec&, const TopologyRequest& request) {
    return std::make_shared<OneWay>(request.workers);
  };
  const MixingMaker half = [](Spec&) { return std::make_shared<Half>(); };
  register_topology({"one-way", "one-way", "one-way", "a directed ring"}, one_way);
  register_mixing({"half", "half", "half", "gives away a half"}, half);
  EXPECT(known_topologies().back().name == "one-way" && known_mixings().back().name == "half");
  EXPECT(Schedule(make_topology("one-way", {3}), make_mixing("half")).notes().size() == 1);
  const std::optional<GapInReach> gap = find_gap_in_reach(OneWay(3));
  EXPECT(!gap && GapInReach{.from = 0, .to = 1}.to == 1 && max_workers > max_peers);
  EXPECT(adjust_peers(make_topology("exponential", {8, 1, 1}), 2)->traits().peers == 2);

  const Schedule ring(make_topology("ring", {.workers = 4, .peers = {}, .seed = 1}), make_mixing("uniform"));
  const Topology::Traits& traits = ring.topology().traits();
  EXPECT(traits.period == 1 && traits.undirected && traits.regular && traits.circulant && !traits.weighted);
  EXPECT(ring.mixing_name() == "uniform" && is_near(ring.matrix(0)[1][0], 1.0 / 3));
  EXPECT(ring.representative_rounds() == 1 && ring.representative_workers() == 1);
  Neighbourhood around = ring.neighbourhood(0, 0);
  ring.neighbourhood(1, 0, around);
  const Share share = around.out.front();
  EXPECT(share.peer == 0 && is_near(share.weight, around.keep) && around.in.size() == 2);
  EXPECT(around.row_sums_to_one() && is_near(around.row_sum(), 1));

  const Survey found = survey(ring);
  const Survey::Range degree = found.out_degree;
  EXPECT(degree.least == 2 && found.in_degree.most == 2 && found.mean_out_degree == 2);
  EXPECT(found.busiest_mean_out_degree == 2 && !found.directed && found.doubly_stochastic);
  EXPECT(is_near(found.least_kept_share, found.least_weight) && max_dense_workers >= 2048);
  const Spectrum eigenvalues = *spectrum(ring);
  EXPECT(is_near(eigenvalues.gap, 2.0 / 3) && !eigenvalues.rounds_to_exact_average);
  EXPECT(is_static_and_symmetric(ring) && is_near(least_eigenvalue(ring), -1.0 / 3));
  EXPECT(is_near(least_stationary_weight(ring), 1) && warnings_about(ring).empty());

  const PeerSchedule peers("0:1,5:2");
  const PeerSchedule::Change change = peers.changes().back();
  EXPECT(peers.at(7) == 2 && change.epoch == 5 && change.peers == 2);
}

void use_compressors() {
  const CompressorMaker verbatim = [](Spec&) { return std::make_shared<Verbatim>(); };
  register_compressor({"verbatim", "verbatim", "verbatim", "the values as they are"}, verbatim);
  EXPECT(known_compressors().back().name == "verbatim");
  EXPECT(make_compressor("none")->traits().loss == Compressor::Loss::none);
  EXPECT(make_compressor("fp16")->traits().loss == Compressor::Loss::rounding);

  struct Source final : TileSource {
    Floats values{1, -4, 2, 3};
    std::span<const float> tile(std::size_t first, std::size_t count) override {
      return std::span(values).subspan(first, count);
    }
  } source;
  const Origin origin{.seed = 1, .worker = 2, .round = 3, .tensor = 4};
  EXPECT(origin.random().bits(0) == Random(1).fork(2).fork(3).fork(4).bits(0));
  const std::shared_ptr<const Compressor> top = make_compressor("topk:0.5");
  const Buffer message = Buffer::on_host(top->max_bytes(4));
  const std::unique_ptr<TileEncoder> encoder = top->tile_encoder();
  encoder->begin(4, message.as(), origin);
  encoder->observe(0, source.values);
  const std::unique_ptr<TileDecoder> decoder = top->tile_decoder();
  decoder->begin(4, message.as().first(encoder->finish(source)), origin);
  Floats decoded(4);
  decoder->add(0, 1, decoded);
  EXPECT(decoded == Floats{0, -4, 0, 3});
}

void use_communicator(Communicator world) {
  const int rank = world.rank();
  world.set_timeout(default_timeout);
  EXPECT(world.size() == 3 && world.local_rank() < world.local_size());
  EXPECT(!world.host(0).empty() && !world.transport().empty());
  std::size_t bytes = 0;
  world.observe([&](const Activity& activity) {
    if (activity.peer >= 0 && activity.start <= activity.end && *activity.name != 0) bytes += activity.bytes;
  });
  std::string text = std::to_string(rank);
  world.broadcast(text, 1);
  world.observe(nullptr);
  EXPECT(text == "1" && bytes > 0);

  std::vector<int> numbers{rank, 1};
  world.all_reduce(std::span(numbers), Reduction::sum);
  world.broadcast(std::span(numbers), 2);
  EXPECT(numbers == std::vector{3, 3} && world.all_gather(std::span(numbers)).size() == 6);
  EXPECT(world.all_reduce(rank, Reduction::max) - world.all_reduce(rank, Reduction::min) == 2);
  EXPECT(world.all_gather(rank) == std::vector{0, 1, 2});
  EXPECT(world.start_gather(std::span<const int>(numbers))().size() == (rank == 0 ? 6 : 0));
  EXPECT(world.split(0, -rank).rank() == 2 - rank && world.bits_sent() > 0);
  const double before = world.now();
  world.spend(0.001);
  EXPECT(world.now() > before);
  world.barrier();
  EXPECT(is_refused([&] { world.together([&] { if (rank == 1) throw InputError("no"); }); }));
  const Communicator::Facts facts{{"the rank", std::to_string(rank)}};
  EXPECT(is_refused([&] { world.require_agreement(facts); }));
}

void use_optimizer(Communicator world) {
  const auto rank = static_cast<float>(world.rank());
  const Options options{.algorithm = "sgp", .topology = "exponential", .mixing = std::string("auto"),
                        .compressor = std::string_view("none"), .peers = 1, .overlap = false,
                        .staleness = 0, .local_steps = 1, .slowmo = "none", .group_size = 1,
                        .consensus_stepsize = {}, .copies = "shared", .local_optimizer = "sgd",
                        .lr = 0.5, .momentum = 0.5, .nesterov = false, .quasi_global = false,
                        .weight_decay = 0, .clip_norm = 0, .seed = 1, .broadcast_parameters = true,
                        .threads = 1, .stream = nullptr, .cuda_aware_mpi = true};
  const Choices choices = check_options(options, 3, false);
  EXPECT(choices.algorithm == "sgp" && choices.topology == "exponential" && !choices.mixing.empty());
  EXPECT(choices.compressor == options.compressor.text() && !options.compressor.object());
  EXPECT(choices.peers == 1 && choices.period == 2 && !choices.overlap && !choices.asynchronous);
  EXPECT(choices.group_size == 1 && !choices.uses_stepsize && !choices.consensus_stepsize);
  EXPECT(choices.state_copies < 9 && choices.warnings.empty() && !to_string(choices).empty());
  EXPECT(!known_algorithms().empty() && !known_local_optimizers().empty());
  EXPECT(Options::whole_node == 0 && max_threads >= 1024 && checkpoint_format >= 1);

  Floats a(4), b(2), gradient(4, 1), statistics{rank};
  const std::vector<Parameter> parameters{
      {"a", a, gradient, {2, 2}, 0.0, 0.5},
      {.name = "b", .value = b, .gradient = {}, .shape = {}, .weight_decay = {}, .lr_factor = 1}};
  Optimizer optimizer(world, parameters, options);
  const StepResult result = optimizer.step();
  EXPECT(result.bits_sent > 0 && result.seconds_waited >= 0 && result.flags == 0);
  EXPECT(is_near(a[0], -0.25) && b[0] == 0 && optimizer.momentum().as<float>()[0] == 1);

  optimizer.set_lr(1);
  optimizer.set_rates(0, {});
  optimizer.set_rates(0, {1, 0, 0.5});
  optimizer.set_rates(0, {.lr_factor = 1, .weight_decay = 0, .momentum = 0.5});
  Rates rates;
  const double factor = rates.lr_factor + rates.weight_decay + rates.momentum;
  rates.lr_factor = 2 * factor;
  optimizer.set_rates(1, rates);
  optimizer.set_gradient(1, ConstView(gradient.data(), 2));
  optimizer.step();
  EXPECT(optimizer.lr() == 1 && is_near(a[0], -1.75) && is_near(b[0], -2));

  Gossiper& gossiper = optimizer;
  gossiper.raise(2);
  gossiper.progress();
  EXPECT(gossiper.collect_flags() == 2 && gossiper.progresses_in_background());
  EXPECT(gossiper.backend().starts_with("cpu") && !gossiper.describe().empty());
  EXPECT(gossiper.prepare_peers(2).peers == 2);
  gossiper.set_peers(2);
  EXPECT(gossiper.choices().peers == 2 && gossiper.join().flags == 0);

  const std::vector<Parameter> buffers{{"statistics", statistics}};
  a[0] = rank;
  {
    const AveragedScope scope = gossiper.averaged();
    const AveragedBuffers mean(world, buffers, Stream{});
    EXPECT(is_near(a[0], 1) && statistics[0] == 1 && is_near(scope.consensus_distance(), 2.0 / 3));
  }
  EXPECT(is_near(gossiper.consensus_distance(), 2.0 / 3) && mean_of(world, buffers) == Floats{1});

  const Extras::Values note{{"note", "text"}};
  const std::filesystem::path path = gossiper.save("saved", {.shared = note, .own = note, .buffers = buffers}, 1);
  set_values(buffers, Floats{9});
  gossiper.broadcast_parameters(2);
  optimizer.broadcast_state(2);
  EXPECT(a[0] == 2);
  const std::optional<Restored> restored = gossiper.load("saved", buffers);
  EXPECT(restored->path == path && restored->step >= 2 && restored->workers == 3 && restored->exact);
  EXPECT(restored->shared == note && restored->own == note && restored->warnings.empty());
  EXPECT(a[0] == rank && values_of(buffers) == Floats{rank} && list_checkpoints("saved").size() == 1);
  gossiper.average_parameters();
  EXPECT(is_near(a[0], 1));
  world.together([&] { if (world.rank() == 0) prune_checkpoints("saved", 0); });
  EXPECT(!gossiper.load("saved"));
}

void use_mixer(Communicator world) {
  Floats values(4, static_cast<float>(world.rank()));
  Options options;
  options.topology = std::make_shared<OneWay>(world.size());
  options.mixing = SpecOr<Mixing>(std::make_shared<Half>());
  options.compressor = std::make_shared<Verbatim>();
  options.consensus_stepsize = 0.5;
  options.broadcast_parameters = false;
  Mixer first(world, {{"values", values}}, options);
  Mixer mixer = std::move(first);
  for (int round = 0; round < 100; ++round) mixer.mix();
  EXPECT(is_near(values[0], 1));
}

int main() {
  const std::optional<Launcher> launcher = find_launcher();
  EXPECT(launcher && launcher->name == "mpirun" && launcher->ranks == 3);
  Communicator world = Communicator::world();
  if (world.rank() == 0) use_utilities();
  use_graphs();
  use_compressors();
  use_communicator(from_mpi(MPI_COMM_WORLD, 120));
  use_optimizer(world);
  simulate(3, use_mixer);
  simulate(3, use_communicator, Network{.bits_per_second = 1e9, .latency = 1e-3});
  const Diagnosis found = diagnose(world);
  EXPECT(found.thread_level == 3 && found.progresses_in_background && (found.cuda_aware || found.latency > 0));
  EXPECT(found.bits_per_second > 0 && max_simulated_workers >= 4096);
  if (world.rank() == 0) std::cout << "all is as in 0.1\n";
}
