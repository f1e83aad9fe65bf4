# A tender: the size, load and limits that the two example bids must meet. All figures are examples.
U: 40 million
demand: 30,000/day
schedule: {from: builtin:office-hours}
review: {time_per_candidate: 5 min}
require:
  fmr_sys: {max: 0.2%}
  fnm_sys: {max: 1%}
