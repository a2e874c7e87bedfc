tandem train sac Hopper-v5 --steps 100 --out runs/teacher
tandem record runs/teacher demos --episodes 3
tandem train qsm Hopper-v5 --demos demos --steps 0 --out runs/q
tandem train qsm Hopper-v5 --demos demos --steps 100 --out runs/q
