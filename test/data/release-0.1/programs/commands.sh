#!/usr/bin/env bash
# Every command and flag of gossip 0.1. It runs in a folder that holds a copy of stored/, with gossip
# on the PATH and the example plugin's path as its argument.
set -euxo pipefail
plugin=$1

has() { grep -qF -- "$1" "$2"; }
prints() { "${@:2}" >output && has "$1" output; }

prints gossip gossip --version
for flag in --help -h help; do prints train gossip $flag; done
for command in train consensus graph doctor launch sweep report; do prints --config gossip $command --help; done

gossip train --data samples.csv --data-dir . --test-data samples.csv --label-column label \
  --skip-bad-samples --loader-threads 1 --model mlp:3 --partition dirichlet:1 \
  --validation-fraction 0.25 --image-size 8 --no-augment --amp none --workers 4 \
  --topology exponential --mixing auto --peers 0:1,1:2 --compressor topk:0.5 --seed 2 \
  --algorithm choco --copies zero --overlap --consensus-stepsize 0.3 --group-size 1 --staleness 0 \
  --local-steps 2 --slowmo none --local-optimizer sgd --lr 0.01 --momentum 0.5 --nesterov \
  --no-quasi-global --clip-norm 5 --weight-decay 0.001 --lr-schedule step:1x0.5 --warmup-epochs 0.5 \
  --warmup-from 0.001 --lr-scale sqrt --no-decay-norms --epochs 2 --batch-size 2 --accumulate 2 \
  --epoch-steps 4 --eval-every 1 --trace-parameters trace.jsonl --evaluate-train --untimed-steps 1 \
  --sgp-log log_ --timeline timeline.json --threads 1 --deterministic --no-requeue \
  --checkpoint-every epoch --keep-checkpoints 2 --keep-at-end 1 --timeout 120 --device cpu \
  --no-cuda-aware-mpi --link 1gbit:latency=1ms --compute-time 1ms --stragglers 1:factor=2 \
  --out new/a --overwrite --log-every 2
for file in trace.jsonl timeline.json log_out_r0_n4.csv new/a/{config.toml,metrics.jsonl,{model,best}.safetensors}; do
  test -s $file
done
for key in status workers steps epochs parameters bits_sent other_bits_sent train_loss \
  test_{loss,accuracy,top5,perplexity} {validation,full_train}_{loss,accuracy} consensus_distance seconds \
  best_step resumes restarts worker_steps_per_second samples_per_second{,_error} simulated_seconds \
  algorithm topology mixing compressor overlap group_size peers consensus_stepsize by_peers warnings \
  transport version hardware; do
  has "\"$key\":" new/a/summary.json
done
gossip train --config new/a/config.toml --out=new/b
cmp new/{a,b}/model.safetensors
gossip train --out new/b --resume --epochs 3
has '"steps": 12' new/b/summary.json
gossip train --out new/a --evaluate-only
has '"done"' new/a/evaluation/summary.json
gossip train --data samples.csv --model mlp:3 --init new/a/model.safetensors --steps 1 --out new/c

quadratic=(--model quadratic --data problem.json --steps 3 --overwrite --out new/q)
for compressor in none fp16 bf16 topk:0.5 randk:0.5{,:unbiased} sign{,:block=32} qsgd:8{,:unbiased,:block=32}; do
  gossip train "${quadratic[@]}" --workers 2 --compressor $compressor --consensus-stepsize 0.1
done
for flags in "--local-optimizer adam:beta1=0.8:beta2=0.9:eps=1e-6" "--group-size node" \
  "--lr-schedule step:1:2:factor=0.5 --lr-scale degree" "--lr-scale linear --checkpoint-every 10m"; do
  gossip train "${quadratic[@]}" --workers 4 $flags
done
gossip train "${quadratic[@]}" --workers 4 --plugin "$plugin" --topology leapfrog:2 --mixing third --compressor peaks
has peaks new/q/summary.json
gossip train --data synthetic:1x2x2:classes=3:samples=32 --model logistic --partition sorted --epochs 1 --out new/d

gossip consensus --dimension 8 --rounds 50 --tolerance 1e-6 --workers 4 --topology ring --mixing metropolis \
  --peers auto --compressor none --seed 2 --algorithm dpsgd --copies shared --no-overlap --group-size 1 \
  --timeout 120 --device cpu --link none --compute-time 0ms --stragglers none --log-every 1 --out new/e
has '"relative_error"' new/e/summary.json

prints gap gossip graph --workers 8 --topology torus:2x4 --mixing uniform --compressor sign --seed 2 --worker 0 --parameters 1000
prints '"matrices"' gossip graph --workers 3 --topology file:graph.edges --matrices --json
prints graph gossip graph --topology exponential --peers 2 --dot
for topology in {,directed-,bipartite-,static-}exponential {directed,bipartite}-linear ring hypercube base \
  random-matching:period=8 complete star chain tree grid:4x4 torus margulis random-regular:3 erdos-renyi:0.5; do
  gossip graph --workers 16 --topology $topology >/dev/null
done
prints gap gossip graph --workers 13 --topology expander
prints gap gossip graph --workers 32 --topology social
for mixing in {auto,uniform,metropolis,local-degree,max-degree,best-constant,fastest}:lazy; do
  gossip graph --topology ring --mixing $mixing >/dev/null
done
prints '"version"' gossip doctor --json --timeout 120

echo "localhost slots=2" >hosts
prints mpirun gossip launch --workers 2 --launcher mpirun --launcher-arg=--verbose --dry-run -- gossip train
gossip launch -n 2 --min-workers 1 --max-restarts 1 --hostfile hosts -- gossip train "${quadratic[@]}"
has '"workers": 2' new/q/summary.json

prints "3 pending" gossip sweep sweep.toml --out new-sweep --launcher simulate --jobs 1 --no-wait --dry-run
prints "3 pending" gossip sweep sweep.toml --out new-sweep --status
gossip report new/a new/b --out new-report --target-accuracy 0.5 --best-over lr --python none --plugin "$plugin"
for file in results.csv table.md table.tex; do test -s new-report/$file; done

prints 'algorithm = "sgp"' gossip compat sgp --batch_size 32 --lr 0.1 --warmup True --graph_type 0 --push_sum True \
  --schedule 30 0.1 --peers_per_itr_schedule 0 1 --network_interface_type ethernet --dry-run
prints 'algorithm = "choco"' gossip compat choco --optimizer parallel_choco --graph_topology ring --comm_op sign \
  --n_mpi_process 8 --local_step 1 --experiment test --dry-run -- --steps 20

status=0
gossip train --topology mesh || status=$?
test $status = 2
