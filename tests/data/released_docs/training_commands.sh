tandem train sac --help
tandem train sac Pendulum-v1 --steps 100 --out runs/pendulum
tandem eval runs/pendulum --episodes 10 --json | python -m json.tool
printf 'steps = 1e2\nbatch_size = 128\ncritic_layers = [256, 256]\n' >settings.toml
tandem train sac Pendulum-v1 --config settings.toml --tensorboard --out runs/configured
