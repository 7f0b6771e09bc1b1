import csv
import json

from harness import (
    FULL,
    GOSSIP,
    HAS_TORCH,
    IS_MPICH,
    QUADRATIC,
    ProgramTest,
    Run,
    deselect_if,
    needs_torch,
)
from samples import write_cifar, write_images, write_text

SGP = """sgp --batch_size 256 --lr 0.1 --num_dataloader_workers 16 --num_epochs 90 --nesterov True
    --warmup True --push_sum True --graph_type 0 --schedule 30 0.1 60 0.1 80 0.1 --train_fast False
    --master_port 40100 --tag sgp --print_freq 100 --verbose False --all_reduce False --seed 1
    --network_interface_type ethernet"""
SGP_VARIANTS = {
    "sgp": "",
    "dpsgd": "--push_sum False --graph_type 1",
    "adpsgd": "--push_sum False --graph_type 1 --bilat True",
    "allreduce": "--push_sum False --all_reduce True --graph_type -1",
}
CIFAR = """choco --arch resnet20 --optimizer parallel_choco --avg_model True --experiment test
    --data cifar10 --batch_size 128 --base_batch_size 64 --num_epochs 300 --partition_data random
    --reshuffle_per_epoch True --n_mpi_process 8 --n_sub_process 1 --world 0,0,0,0,0,0,0,0
    --on_cuda True --lr 0.1 --lr_scaleup True --lr_warmup True --lr_schedule_scheme custom_multistep
    --lr_change_epochs 150,225 --weight_decay 1e-4 --use_nesterov True --graph_topology ring
    --comm_op sign --consensus_stepsize 0.45 --compress_ratio 0.9 --quantize_level 16
    --is_biased True --evaluate_avg True"""
WIKITEXT = """choco --arch rnn_lm --rnn_n_hidden 650 --rnn_n_layers 3 --rnn_bptt_len 30
    --rnn_clip 0.4 --drop_rate 0.4 --rnn_use_pretrained_emb False --optimizer sgd --data wikitext2
    --batch_size 32 --base_batch_size 24 --n_mpi_process 32 --graph_topology social --lr 2.5
    --lr_scaleup True --momentum_factor 0 --weight_decay 0"""


class CompatTest(ProgramTest):
    def compat(self, line, *more, **options):
        return self.call(GOSSIP, "compat", *line.split(), *more, **options)

    def settings(self, line):
        lines = self.compat(line, "--dry-run").stdout.splitlines()
        pairs = (line.split(" = ") for line in lines if not line.startswith("#"))
        return {key: json.loads(value) for key, value in pairs}

    def assert_translates(self, line, expected):
        settings = self.settings(line)
        self.assertEqual({key: settings[key] for key in expected}, expected)

    def test_old_flags_translate_to_equivalent_settings(self):
        self.assert_translates(
            SGP + " --batch_size=128 --peers_per_itr_schedule 0 2 30 1 --overlap TRUE -- --seed 5",
            {"lr": 0.05, "lr-scale": "linear", "warmup-from": 0.1, "warmup-epochs": 5, "seed": 5}
            | {"lr-schedule": "step:30x0.1:60x0.1:80x0.1", "topology": "directed-exponential"}
            | {"peers": "0:2,30:1", "overlap": True, "model": "resnet50", "weight-decay": 1e-4}
            | {"zero-init-residual": True},
        )
        self.assert_translates(
            CIFAR,
            {"lr": 0.2, "lr-scale": "degree", "warmup-from": 0.1, "copies": "zero", "workers": 8}
            | {"lr-schedule": "step:150:225:factor=0.1", "decay-norms": False, "partition": "iid"},
        )
        self.assert_translates(
            WIKITEXT,
            {"model": "lstm:650:layers=3:bptt=30:dropout=0.4", "clip-norm": 0.4, "overlap": False}
            | {"algorithm": "dpsgd", "mixing": "local-degree", "partition": "fixed"},
        )
        for flags, compressor in (
            ("compress_top_k --compress_ratio 0.99", "topk:0.01"),
            ("compress_random_k", "randk:0.1"),
            ("quantize_qsgd --quantize_level 4 --is_biased False", "qsgd:5:unbiased"),
            ("quantize_qsgd --quantize_level 32", "none"),
        ):
            self.assert_translates(f"{CIFAR} --comm_op {flags}", {"compressor": compressor})
        self.assertEqual(self.compat(SGP, "--dry-run").stdout.count("--master_port"), 1)

    def comments(self, line, **options):
        lines = self.compat(line, "--dry-run", **options).stdout.splitlines()
        return "\n".join(line for line in lines if line.startswith("#"))

    def test_chocosgd_flags_keep_the_meaning_that_they_have_in_its_source(self):
        later = "--lr_scheduler MultiStepLR --lr_decay 0.1 --lr_milestones 30,60 --lr_scaleup y"
        for flags, expected in (
            ("--stop_criteria iteration --n_mpi_process 8", {"steps": 4000}),
            ("--stop_criteria iteration --n_mpi_process 8 --num_iterations 100", {"steps": 12}),
            ("--local_step 4 --eval_freq 5 --train_fast True", {"local-steps": 1, "eval-every": 1}),
            ("-a resnet50", {"model": "small-resnet:50:bottleneck"}),
            ("--arch resnet56 --data cifar100", {"model": "small-resnet:56:bottleneck"}),
            ("--arch resnet14", {"model": "small-resnet:14"}),
            ("--arch resnet50 --data imagenet", {"model": "resnet50", "partition": "iid"}),
            (
                "-b 64 -j2 --use_nesterov 1",
                {"batch-size": 64, "loader-threads": 2, "nesterov": True},
            ),
            ("--use_nesterov no --on_cuda F", {"nesterov": False, "device": "cpu"}),
            (
                "-b 128 --base_batch_size 256 --n_sub_process 4 --lr 0.1",
                {"batch-size": 128, "accumulate": 4, "lr": 0.2},
            ),
            (later, {"lr-schedule": "step:30:60:factor=0.1", "lr-scale": "linear"}),
            ("--experiment a --timestamp 7", {"out": "runs/a-7"}),
        ):
            self.assert_translates(f"choco {flags}", expected)
        unused = "local_step", "eval_freq", "track_detailed_time", "remote_exec", "clean_python"
        listed = self.comments("choco " + " ".join(f"--{flag} 1" for flag in unused)).split()
        self.assertEqual(sorted(listed[4:]), sorted(f"--{flag}" for flag in unused))

    def test_chocosgd_graphs_keep_their_mixing_weights(self):
        for name, workers, gap in (("expander", 13, 0.172), ("margulis_expander", 16, 0.461)):
            line = f"choco --graph_topology {name} --n_mpi_process {workers}"
            settings = self.settings(line)
            graph = self.call(
                *(GOSSIP, "graph", "--json", "--workers", workers),
                *("--topology", settings["topology"], "--mixing", settings["mixing"]),
            )
            self.assertAlmostEqual(json.loads(graph.stdout)["spectral_gap"], gap, 3)
            self.assertEqual(self.comments(line), "")

    def test_a_difference_from_the_old_program_gets_a_note(self):
        for line, words in (
            ("choco --graph_topology torus --n_mpi_process 8", "sum to less than 1"),
            ("choco --graph_topology expander --n_mpi_process 11", "sum to less than 1"),
            ("choco --arch resnet18", "ChocoSGD has no resnet18 for cifar10"),
            ("choco --arch rnn_lm", "GloVe"),
            ("choco --optimizer dgc", "always masks the momentum"),
            ("sgp --nesterov true", "took only 'True'"),
            ("sgp --bilat True", "directed-exponential graph is replaced"),
        ):
            self.assertIn(words, self.comments(line))
        self.assertEqual(self.comments("choco --graph_topology torus --n_mpi_process 9"), "")
        node = {"SLURM_GPUS_ON_NODE": "8", "SLURM_STEP_TASKS_PER_NODE": "1(x4)"}
        self.assertRegex(
            self.comments(SGP, env=node),
            "7 of this node's 8 would idle.*--ntasks-per-node=8.*--batch_size 32 -- --group-size 8",
        )
        self.assertNotIn("idle", self.comments(SGP, env=node | {"SLURM_STEP_TASKS_PER_NODE": "8"}))

    def test_runs_of_one_experiment_each_get_a_folder(self):
        line = ("choco", "--experiment", "test", "--num_epochs", 2, "--", *QUADRATIC)
        self.call(GOSSIP, "compat", *line, "--lr-schedule", "step", status=2)
        self.assertEqual(list(self.scratch.glob("runs/*")), [])
        self.call(GOSSIP, "compat", *line)
        first = Run(self.scratch / "runs/test").files()
        for process in [self.start(GOSSIP, "compat", *line) for _ in range(5)]:
            self.finish(process)
        runs = [Run(folder) for folder in self.scratch.glob("runs/test*")]
        self.assertEqual([run.summary["status"] for run in runs], ["done"] * 6)
        self.assertEqual(Run(self.scratch / "runs/test").files(), first)

    def test_the_asynchronous_sgp_flags_work_without_other_flags(self):
        small = ("--model", "logistic", "--data", self.write_data(), "--workers", 8, "--steps", 3)
        for flags, expected in (
            ("--bilat True", {"algorithm": "adpsgd", "topology": "bipartite-exponential"}),
            ("--synch_freq 2", {"algorithm": "sgp", "overlap": True}),
        ):
            run = Run(self.new_path())
            self.compat(f"sgp {flags} --checkpoint_dir .", "--", *small, "--out", run.folder)
            self.assertEqual({key: run.summary[key] for key in expected}, expected)

    @deselect_if(IS_MPICH, "the flag configures only Open MPI")
    def test_ethernet_keeps_shared_memory_within_a_node(self):
        verbose = {"OMPI_MCA_btl_base_verbose": "100"}
        line = "sgp --network_interface_type ethernet --checkpoint_dir . --num_epochs 1 --"
        output = self.compat(line, *QUADRATIC, ranks=2, env=verbose)
        self.assertRegex(output.stderr, "Using (vader|sm) btl for send")

    def test_unsupported_flags_that_would_change_the_result_are_refused_by_name(self):
        for line, words in (
            ("choco --lr_onecycle_high 1", "--lr_onecycle_high is not supported"),
            ("choco --arch vgg16", "--arch vgg16"),
            ("choco --lr_scheduler ExponentialLR", "only MultiStepLR"),
            ("choco --optimizer dgc --clip_grad 1", "--clip_grad True is not supported"),
            ("sgp --nesterov yes", "True or False"),
            ("sgp --schedule 30", "pairs"),
            ("sgp --peers_per_itr_schedule 5 1", "epoch 0"),
        ):
            self.assert_one_error(self.compat(line, status=2), words)
        self.assert_one_error(self.compat(CIFAR, ranks=2, status=2), "started 2 ranks")

    def test_the_sgp_command_lines_run_and_write_logs_in_the_original_format(self):
        write_images(self.scratch / "images", classes=("a", "b"))
        for algorithm, variant in SGP_VARIANTS.items():
            real = HAS_TORCH and (FULL or algorithm == "sgp")
            self.compat(
                f"{SGP} {variant} --dataset_dir images --checkpoint_dir {algorithm}/",
                *("--num_epochs", 2),
                *("--batch_size", 2, "--print_freq", 2, "--num_itr_ignore", 1, "--lr", 1e-4, "--"),
                *("--image-size", 64, "--model", "resnet50" if real else "logistic"),
                ranks=2,
            )
            run = Run(self.scratch / algorithm / "sgprun")
            self.assertEqual(run.summary["algorithm"], algorithm)
            lines = (self.scratch / algorithm / "sgpout_r1_n2.csv").read_text().splitlines()
            self.assertEqual(
                lines[:4], ["BEGIN-TRAINING", "World-Size,2", "Num-DLWorkers,16", "Batch-Size,2"]
            )
            rows = list(csv.DictReader(lines[4:], restkey="extra", strict=True))
            self.assertEqual(
                [(int(row["Epoch"]), int(row["itr"])) for row in rows],
                [(epoch, step) for epoch in (0, 1) for step in (0, 2, 3, -1)],
            )
            self.assertEqual({len(row) for row in rows}, {18})
            self.assertEqual(
                (rows[0]["val"], rows[0]["BT(s)"], rows[3]["avg:Prec@5"]), ("-1", "0.000", "-1")
            )
            self.assertAlmostEqual(
                float(rows[-1]["val"]), 100 * run.records("evaluation")[-1]["worker_top1"][1]
            )

    @needs_torch
    def test_the_chocosgd_command_lines_run(self):
        write_cifar(self.scratch / "data/cifar10/cifar-10-batches-bin", count=8)
        self.compat(CIFAR, "--num_epochs", 2)
        run = Run(self.scratch / "runs/test")
        self.assertEqual((run.summary["workers"], run.summary["compressor"]), (8, "sign"))
        self.assertAlmostEqual(run.records("train")[0]["lr"], 0.1 + (0.2 * 3 - 0.1) / 5)

        write_text(self.scratch / "data/wikitext-2", "Gen1:1-Gen2:25", "Gen3:1-3", "Gen3:4-6")
        width = () if FULL else ("--rnn_n_hidden", 16)
        self.compat(WIKITEXT, *width, "--", "--steps", 2, "--out", "lm", "--checkpoint-every", 0)
        self.assertGreater(Run(self.scratch / "lm").summary["test_perplexity"], 1)
