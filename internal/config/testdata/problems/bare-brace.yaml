domain: d
descriptors:
  - key: route
    value: orders
    requests:
      - GET /orders/{id}
  - key: route
    value: items
    requests: ["GET /a/{id}", GET /items/{id}/parts]
