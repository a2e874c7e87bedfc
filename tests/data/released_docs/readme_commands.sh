tandem train sac Pendulum-v1 --steps 700 --out runs/demo
tandem eval runs/demo
tandem sweep sac HalfCheetah-v5 --seeds 2 --steps 100 --out runs/cheetah/sac
tandem report runs/cheetah
tandem export runs/cheetah/sac/seed-0 policy.onnx
