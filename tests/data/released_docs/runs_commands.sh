tandem train sac Hopper-v5 --steps 100 --out runs/hopper
tandem train sac Hopper-v5 --steps 300 --out runs/hopper
tandem train sac Hopper-v5 --config runs/hopper/config.toml --steps 400 --out runs/hopper
