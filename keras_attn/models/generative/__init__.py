"""The parts that GANs and VAEs both hold: latents, conditions, logs and checks."""
