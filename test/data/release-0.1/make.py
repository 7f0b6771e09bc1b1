"""make.py GOSSIP: fills the working directory with what that program stores."""

import json
import math
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from safetensors.numpy import load_file

GOSSIP = sys.argv[1]
QUADRATIC = "--model quadratic --data problem.json --steps 60 --eval-every 0 --workers 3"
TABLE = "--model mlp:3 --data samples.csv --test-data samples.csv --workers 2 --epochs 2"
RUNS = {
    "sgp": QUADRATIC,
    "sgp-local-steps": f"{QUADRATIC} --local-steps 3",
    "sgp-fp16": f"{QUADRATIC} --compressor fp16",
    "sgp-peer-schedule": f"{QUADRATIC} --peers 0:1,3:2,50:1",
    "sgp-adamw": f"{QUADRATIC} --local-optimizer adamw --weight-decay 0.1 --clip-norm 1",
    "sgp-groups": f"{QUADRATIC} --workers 4 --group-size 2 --nesterov",
    "sgp-staleness": f"{QUADRATIC} --staleness 1 --lr 0.01",
    "slowmo": f"{QUADRATIC} --slowmo 7:0.5 --momentum 0 --lr-schedule constant",
    "slowmo-cosine": f"{QUADRATIC} --slowmo 7:0.5 --momentum 0 --no-overlap",
    "dpsgd": f"{QUADRATIC} --algorithm dpsgd --topology ring",
    "dpsgd-quasi-global": f"{QUADRATIC} --topology ring --quasi-global",
    "choco": f"{QUADRATIC} --compressor sign --local-steps 3",
    "allreduce": f"{QUADRATIC} --algorithm allreduce --workers 2",
    "dcd": f"{QUADRATIC} --algorithm dcd --topology ring --compressor qsgd:8",
    "ecd": f"{QUADRATIC} --algorithm ecd --topology ring --compressor fp16",
    "deep-squeeze": f"{QUADRATIC} --algorithm deep-squeeze --topology ring --compressor sign",
    "ef-allreduce": f"{QUADRATIC} --algorithm ef-allreduce --compressor randk:0.5 --workers 2",
    "dgc": f"{QUADRATIC} --algorithm dgc --compressor topk:0.5 --workers 2",
    "adpsgd": f"{QUADRATIC} --algorithm adpsgd --topology ring --workers 2",
    "d2": f"{QUADRATIC} --algorithm d2 --topology ring",
    "gradient-tracking": f"{QUADRATIC} --algorithm gradient-tracking --topology ring",
    "relay-sum": f"{QUADRATIC} --algorithm relay-sum --topology chain",
    "table": f"{TABLE} --batch-size 2",
    "table-short-batch": f"{TABLE} --batch-size 2 --workers 3 --algorithm allreduce --epochs 3",
}
SWEEP = """[base]
model = "quadratic"
data = "problem.json"
topology = "file:graph.edges"
workers = 3
steps = 24
eval-every = 0
compute-time = "50ms"

[grid]
compressor = ["none", "topk:0.5", "bf16"]
"""


def write_inputs():
    def row(function):
        return [round(function(i), 2) for i in range(8)]

    problem = {
        "tensor_sizes": [6, 2],
        "start": row(lambda i: 4 + math.cos(i)),
        "a": [row(lambda i: 1 + math.sin(i + 3 * worker) / 2) for worker in range(4)],
        "b": [row(lambda i: math.sin(2 * i + worker)) for worker in range(4)],
    }
    Path("problem.json").write_text(json.dumps(problem) + "\n")
    samples = [(math.sin(i) + i % 2, math.cos(3 * i), "ab"[i % 2]) for i in range(128)]
    lines = [f"{x:.2f},{y:.2f},{label}\n" for x, y, label in samples]
    Path("samples.csv").write_text("x,y,label\n" + "".join(lines))
    Path("graph.edges").write_text("0 1\n1 2\n")
    Path("sweep.toml").write_text(SWEEP)


def interrupt(command, once_there):
    """The workers must be real ranks, since simulated ones do not sleep for their compute time."""
    process = subprocess.Popen(command)
    while not Path(once_there).exists():
        assert process.poll() is None
        time.sleep(0.001)
    time.sleep(0.15)
    process.send_signal(signal.SIGUSR1)
    assert process.wait() == 75


def resume_a_copy(folder):
    shutil.copytree(folder, "copy")
    subprocess.run([GOSSIP, "train", "--resume", "--out", "copy"], check=True)
    summary = json.loads(Path("copy/summary.json").read_text())
    result = {key: summary[key] for key in ("steps", "bits_sent", "test_loss")}
    result["model"] = {k: v.tolist() for k, v in load_file("copy/model.safetensors").items()}
    shutil.rmtree("copy")
    return result


write_inputs()
resumed = {}
for name, flags in RUNS.items():
    folder = f"runs/{name}"
    ranks = flags.split("--workers")[-1].split()[0]
    flags += f" --compute-time 30ms --checkpoint-every never --out {folder}"
    interrupt(["mpirun", "-n", ranks, GOSSIP, "train", *flags.split()], f"{folder}/metrics.jsonl")
    resumed[name] = resume_a_copy(folder)
lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in resumed.items())
Path("resumed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

consensus = "consensus --workers 4 --dimension 8 --rounds 6 --topology ring --out consensus"
subprocess.run([GOSSIP, *consensus.split()], check=True)

subprocess.run([GOSSIP, "sweep", "sweep.toml", "--out", "finished-sweep"], check=True)
interrupt(
    [GOSSIP, "sweep", "sweep.toml", "--launcher", "mpirun", "--out", "interrupted-sweep"],
    "interrupted-sweep/compressor=topk_0.5/metrics.jsonl",
)
