"""The matrix instructions: `mma`, `wmma` and `wgmma`, and the loads and stores of their fragments."""
