# A matcher: iris codes by Hamming distance, without the search over rotations, which raises FMR.
# Source: J. Daugman, "The importance of being random" (2003), for the 249 degrees of freedom of impostors.
# The genuine scores are an example of imaging in the field. Measure your own.
genuine: {distribution: normal, mean: 0.11, sd: 0.065}
impostor: {distribution: binomial, mean: 0.5, n: 249}
threshold: 0.32
