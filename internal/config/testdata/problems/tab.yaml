domain: edge
descriptors:
	- key: host
