"""Watch the complexity of images while torch trains them, here from noise towards targets.

    python examples/torch_loop.py [FOLDER]

The scores come back as tensors on the batch's device. They have no gradient.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves

if len(sys.argv) > 1:
    files = sorted(path for path in Path(sys.argv[1]).iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    pixels = [ImageOps.fit(Image.open(file).convert("RGB"), (256, 256)) for file in files[:4]]
else:
    pixels = [dead_leaves((256, 256), 100, seed=seed) for seed in range(4)]
targets = (
    torch.from_numpy(np.array(pixels)).permute(0, 3, 1, 2).to("cuda" if torch.cuda.is_available() else "cpu") / 255
)

logits = torch.randn_like(targets, requires_grad=True)
optimiser = torch.optim.Adam([logits], lr=0.1)
for step in range(61):
    images = logits.sigmoid()
    if step % 15 == 0:
        scores = pm.measure(images, ["complexity", "parts"], value_range=(0, 1))
        print(f"step {step:2}: complexity {scores['complexity'].mean():.3f}, parts {scores['parts'].mean():.0f}")
    optimiser.zero_grad()
    (images - targets).square().sum().backward()
    optimiser.step()
