tandem train efficient-zero Pendulum-v1 --steps 520 --out runs/ez
tandem eval runs/ez
tandem eval runs/ez --no-search
