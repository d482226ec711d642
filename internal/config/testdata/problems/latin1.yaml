domain: edge
# café
descriptors: []
