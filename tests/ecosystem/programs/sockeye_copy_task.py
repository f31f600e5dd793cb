"""Sockeye 2 learns to copy digits, with checkpoints, and translates with a beam."""

import random
import subprocess
import sys
from pathlib import Path

digits = random.Random(0)
for name, count in (("train", 600), ("dev", 20)):
    lines = (" ".join(digits.choices("012345", k=digits.randint(2, 5))) for _ in range(count))
    Path(name).write_text("\n".join(lines) + "\n")
options = """
    -s train -t train -vs dev -vt dev -o model --use-cpu --quiet --max-seq-len 8
    --num-layers 1 --num-embed 32 --transformer-model-size 32 --transformer-attention-heads 2
    --transformer-feed-forward-num-hidden 32 --batch-size 32 --batch-type sentence
    --max-updates 400 --checkpoint-interval 200 --initial-learning-rate 0.01
    --decode-and-evaluate 5
"""
subprocess.run([sys.executable, "-m", "sockeye.train", *options.split()], check=True)
translate = [sys.executable, "-m", "sockeye.translate", "-m", "model", "--use-cpu", "-i", "dev"]
copies = subprocess.check_output(translate, text=True).splitlines()
assert sum(map(str.__eq__, copies, Path("dev").read_text().splitlines())) >= 15
