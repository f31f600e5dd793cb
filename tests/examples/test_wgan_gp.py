"""The WGAN-GP example learns."""

import numpy as np

import wgan_gp


def test_pictures_approach_the_real_ones_while_the_penalty_holds_the_critic():
    generator, critic = wgan_gp.build_networks()

    def error_of_the_mean_picture():
        real, fake = wgan_gp.discs(256), wgan_gp.generate(generator, 256)
        return (real - fake).mean(axis=0).abs().mean().asscalar()

    before = error_of_the_mean_picture()
    distances, norms = np.transpose(list(wgan_gp.train(generator, critic, 100)))
    assert error_of_the_mean_picture() < before / 4
    assert distances[-10:].mean() < 0.7 * distances.max()
    # Without a second derivative nothing would limit the norm, and it would pass 1000.
    assert 0.8 < norms[-10:].mean() < 1.3
