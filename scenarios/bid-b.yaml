# The second of two example bids: the higher FPIR, but measured on a large gallery.
version: 1
from: builtin:example-tender
name: Bid B
matcher: {fpir: 0.05%, fnir: 0.6%, gallery: 20 million}
servers: {rate: 8 million/s, cost: 6000}
