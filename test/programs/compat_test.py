import csv
import json

from harness import FULL, GOSSIP, HAS_TORCH, ProgramTest, Run, needs_torch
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

    def assert_translates(self, line, expected):
        lines = self.compat(line, "--dry-run").stdout.splitlines()
        pairs = (line.split(" = ") for line in lines if not line.startswith("#"))
        settings = {key: json.loads(value) for key, value in pairs}
        self.assertEqual({key: settings[key] for key in expected}, expected)

    def test_flags_come_to_the_settings_that_they_meant(self):
        self.assert_translates(
            SGP + " --batch_size=128 --peers_per_itr_schedule 0 2 30 1 --overlap TRUE -- --seed 5",
            {"lr": 0.05, "lr-scale": "linear", "warmup-from": 0.1, "warmup-epochs": 5, "seed": 5}
            | {"lr-schedule": "step:30x0.1:60x0.1:80x0.1", "topology": "directed-exponential"}
            | {"peers": "0:2,30:1", "overlap": True, "model": "resnet50", "weight-decay": 1e-4},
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

    def test_what_would_change_the_result_is_refused_by_name(self):
        for line, words in (
            ("choco --lr_onecycle_high 1", "--lr_onecycle_high is not supported"),
            ("choco --arch vgg16", "--arch vgg16"),
            ("choco --n_sub_process 2", "--n_sub_process 2"),
            ("sgp --nesterov yes", "True or False"),
            ("sgp --schedule 30", "pairs"),
            ("sgp --peers_per_itr_schedule 5 1", "epoch 0"),
        ):
            self.assert_one_error(self.compat(line, status=2), words)
        self.assert_one_error(self.compat(CIFAR, ranks=2, status=2), "started 2 ranks")

    def test_the_sgp_lines_run_and_write_that_programs_logs(self):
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
    def test_the_choco_lines_run(self):
        write_cifar(self.scratch / "data/cifar10/cifar-10-batches-bin", count=8)
        self.compat(CIFAR, "--num_epochs", 2)
        run = Run(self.scratch / "runs/test")
        self.assertEqual((run.summary["workers"], run.summary["compressor"]), (8, "sign"))
        self.assertAlmostEqual(run.records("train")[0]["lr"], 0.1 + (0.2 * 3 - 0.1) / 5)

        write_text(self.scratch / "data/wikitext-2", "Gen1:1-Gen2:25", "Gen3:1-3", "Gen3:4-6")
        width = () if FULL else ("--rnn_n_hidden", 16)
        self.compat(WIKITEXT, *width, "--", "--steps", 2, "--out", "lm", "--checkpoint-every", 0)
        self.assertGreater(Run(self.scratch / "lm").summary["test_perplexity"], 1)
