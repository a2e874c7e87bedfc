from pyscipopt import Model

from tandem import branching

files = branching.generate("knapsack", "instances", count=4, items=40, bins=4)
training = branching.train(files, out="runs/bins", minutes=0.03, method="imitate")
print(branching.solve(files[0], "runs/bins").objective)

model = Model()
model.readProblem(str(files[1]))
model.setParams({"separating/maxrounds": 0, "presolving/maxrestarts": 0})  # as in training
branching.attach(model, "runs/bins")
model.optimize()
