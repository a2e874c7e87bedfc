tandem sweep sac Hopper-v5 --seeds 2 --steps 100 --out runs/hopper
tandem report runs/hopper --out report.html
tandem sweep sac Hopper-v5 --steps 100 --trials 2 --out runs/search \
    --search learning_rate=1e-4..1e-2 batch_size=64,128 'critic_layers=[64,64],[256,256]'
tandem train sac Hopper-v5 --config runs/search/best.toml --seed 100
