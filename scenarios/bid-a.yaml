# The first of two example bids: the lower FPIR, but measured on a small gallery. Compare it with bid-b.
version: 1
from: builtin:example-tender
name: Bid A
matcher: {fpir: 0.01%, fnir: 0.4%, gallery: 1 million}
servers: {rate: 20 million/s, cost: 9000}
