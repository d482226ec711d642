domain: edge
descriptors: &loop
  - key: a
    descriptors: *loop
