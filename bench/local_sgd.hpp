#pragma once

#include "bench/plain_loop.hpp"
#include "bench/workload.hpp"
#include "libgossip/model/tensors.hpp"

#include <gossip/options.hpp>

namespace gossip::bench {

/// The baseline: the fused local SGD pass that every algorithm starts with, without communication.
class LocalSgd {
 public:
  LocalSgd(Workload& workload, const Options& options)
      : workload_(workload),
        lr_(static_cast<float>(options.lr)),
        backend_(make_backend(check_parameters(workload.parameters()),
                              {.device = workload.device(), .threads = options.threads})),
        tensors_(*backend_, workload.parameters(),
                 {.weight_decay = options.weight_decay, .momentum = options.momentum}) {}

  void step() {
    workload_.next_gradient(tensors_);
    pass_.add(stages::Sgd{tensors_.values(), tensors_.gradients().vector(), flat(momentum_),
                          tensors_.options().for_kernels(), lr_});
    backend_->run(pass_);
    workload_.wait();
  }

  /// Takes the same step on the host, with a plain loop that the compiler vectorises.
  void step_in_plain_loop() {
    workload_.next_gradient(tensors_);
    const Layout& layout = backend_->layout();
    for (std::size_t i = 0; i < layout.tensors(); ++i) {
      const TensorOptions options = tensors_.options()[i];
      plain_sgd(tensors_.values().at(i, 0), tensors_.gradients()[i],
                flat(momentum_).at(i, layout.offset(i)), layout.size(i), lr_, options.momentum,
                options.weight_decay);
    }
  }

  /// Moves the memory of a step and of two more vectors. See `plain_traffic`.
  void move_memory_in_plain_loop(int rewritten) {
    const Layout& layout = backend_->layout();
    for (Buffer& vector : vectors_) {
      if (vector.data() == nullptr) vector = backend_->allocate(layout.bytes());
    }
    workload_.next_gradient(tensors_);
    for (std::size_t i = 0; i < layout.tensors(); ++i) {
      const auto part = [&](const Buffer& vector) { return flat(vector).at(i, layout.offset(i)); };
      plain_traffic(tensors_.values().at(i, 0), tensors_.gradients()[i], part(momentum_),
                    part(vectors_[0]), part(vectors_[1]), layout.size(i), rewritten);
    }
  }

 private:
  Workload& workload_;
  float lr_;
  std::unique_ptr<Backend> backend_;
  Tensors tensors_;
  Buffer momentum_ = backend_->allocate(backend_->layout().bytes());
  std::array<Buffer, 2> vectors_;
  Pass pass_;
};

}  // namespace gossip::bench
