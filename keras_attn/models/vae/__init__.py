"""Variational autoencoders. `base.py` has the ELBO."""

from keras_attn.models.vae.vae import VAE as VAE
