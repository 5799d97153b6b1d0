metadata:
  name: evermask
  namespace: cvat
  annotations:
    name: Evermask
    type: interactor
    version: "2"
    spec: "[]"
    min_pos_points: "0"
    min_neg_points: "0"
    startswith_box_optional: "true"
    help_message: Click on the object, right-click off it, or start with a box.

spec:
  description: Masks from Evermask, with the module that suits the picture
  runtime: python:3.10
  handler: main:handler
  eventTimeout: 120s
  build:
    image: cvat.evermask
    baseImage: python:3.10-slim
  triggers:
    http:
      kind: http
      numWorkers: 4
      workerAvailabilityTimeoutMilliseconds: 10000
      attributes:
        maxRequestBodySize: 134217728
  platform:
    attributes:
      restartPolicy: {name: always}
