tandem train sac Pendulum-v1 --steps 100 --out runs/pendulum
tandem export runs/pendulum policy.onnx
python run_onnx.py policy.onnx 1.0 0.0 0.0
tandem watch runs/pendulum --video hop.mp4 --episodes 3
tandem watch runs/pendulum --video hop.gif
