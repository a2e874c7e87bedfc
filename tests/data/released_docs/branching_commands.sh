tandem branch generate auction train --count 4 --seed 1 --items 40 --bids 150
tandem branch generate auction test --count 2 --seed 2 --items 40 --bids 150
tandem branch train train --out runs/auction --minutes 0.2
tandem branch solve test/auction-2-0000.lp --policy runs/auction --solution answer.sol
tandem branch compare test --policy runs/auction
