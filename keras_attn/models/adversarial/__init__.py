"""What `GAN` and `CGAN` share."""
