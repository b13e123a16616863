enableTaints: true
