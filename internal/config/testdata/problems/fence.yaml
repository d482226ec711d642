```yaml
domain: edge
```
