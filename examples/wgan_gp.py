"""Trains a convolutional WGAN-GP (Gulrajani et al., 2017) on pictures of discs.

Its penalty is a function of the critic's gradient, so each step takes a second derivative through a
hybridized block. Start it with `remx run examples/wgan_gp.py`.
"""

import argparse
from collections.abc import Iterator

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

SIDE = 16
NOISE_SIZE = 8
BATCH_SIZE = 32
CRITIC_STEPS = 3
PENALTY_WEIGHT = 10


def discs(count: int) -> nd.NDArray:
    """Each picture has one bright disc, at a random place."""
    x, y = nd.random.uniform(5, SIDE - 6, (2, count, 1, 1, 1))
    places = nd.arange(SIDE)
    distances = ((places - x) ** 2 + (places.reshape(-1, 1) - y) ** 2).sqrt()
    return (4 - distances).clip(0, 1)


def build_networks(seed: int = 0) -> tuple[gluon.HybridBlock, gluon.HybridBlock]:
    """The generator and the critic."""
    mx.random.seed(seed)
    generator, critic = nn.HybridSequential(), nn.HybridSequential()
    generator.add(
        nn.Conv2DTranspose(32, kernel_size=4, activation="relu"),
        nn.Conv2DTranspose(16, kernel_size=4, strides=2, padding=1, activation="relu"),
        nn.Conv2DTranspose(1, kernel_size=4, strides=2, padding=1, activation="sigmoid"),
    )
    for channels in (16, 32):
        critic.add(nn.Conv2D(channels, kernel_size=4, strides=2, padding=1), nn.LeakyReLU(0.2))
    critic.add(nn.Dense(1))
    for network in (generator, critic):
        network.initialize(mx.init.Xavier())
        network.hybridize()
    return generator, critic


def generate(generator: gluon.Block, count: int) -> nd.NDArray:
    return generator(nd.random.normal(shape=(count, NOISE_SIZE, 1, 1)))


def gradient_norms(critic: gluon.Block, real: nd.NDArray, fake: nd.NDArray) -> nd.NDArray:
    """Of the critic's gradient, at a point between each real picture and a fake one."""
    with autograd.pause():
        mixed = fake + nd.random.uniform(shape=(len(real), 1, 1, 1)) * (real - fake)
    mixed.attach_grad()
    (gradient,) = autograd.grad(critic(mixed), [mixed], create_graph=True)
    return gradient.flatten().norm(axis=1)


def train(generator: gluon.Block, critic: gluon.Block, steps: int) -> Iterator[tuple[float, float]]:
    """Yields each step's estimate of the Wasserstein distance, and the critic's gradient norm."""
    generator_trainer, critic_trainer = (
        gluon.Trainer(
            network.collect_params(), "adam", {"learning_rate": 2e-3, "beta1": 0.5, "beta2": 0.9}
        )
        for network in (generator, critic)
    )
    for _ in range(steps):
        for _ in range(CRITIC_STEPS):
            real, fake = discs(BATCH_SIZE), generate(generator, BATCH_SIZE)
            with autograd.record():
                distance = critic(real).mean() - critic(fake).mean()
                norms = gradient_norms(critic, real, fake)
                loss = PENALTY_WEIGHT * (norms - 1).square().mean() - distance
            loss.backward()
            critic_trainer.step(1)
        with autograd.record():
            loss = -critic(generate(generator, BATCH_SIZE)).mean()
        loss.backward()
        generator_trainer.step(1)
        yield distance.asscalar(), norms.mean().asscalar()


def show(pictures: nd.NDArray) -> None:
    for row in nd.concat(*pictures, dim=2)[0].asnumpy():
        print("".join(" .:+#"[round(4 * float(pixel))] for pixel in row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    args = parser.parse_args()
    generator, critic = build_networks()
    for step, (distance, norm) in enumerate(train(generator, critic, args.steps), 1):
        if step % 50 == 0:
            print(f"step {step}: distance {distance:.2f}, gradient norm {norm:.2f}", flush=True)
    for title, pictures in (("Real", discs(5)), ("Generated", generate(generator, 5))):
        print(f"{title}:")
        show(pictures)


if __name__ == "__main__":
    main()
