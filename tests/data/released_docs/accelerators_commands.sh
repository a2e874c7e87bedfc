tandem train sac Humanoid-v5 --preset paper --device cpu --steps 110
tandem sweep ppo gymnax/CartPole-v1 --seeds 4 --together 2 --steps 2048 --out runs/cartpole
