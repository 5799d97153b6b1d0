openapi: 3.1.0
info:
  title: Evermask
  summary: Segmentation by one resident SAM, with a domain module chosen for each
    picture.
  version: 0.1.0
paths:
  /segment:
    post:
      tags:
      - pictures
      summary: Segment
      description: Masks for points, a box or an earlier mask, from the module that
        suits the picture.
      operationId: segment
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/SegmentRequest'
            example:
              image: iVBORw0KGgoAAAANSUhEUgAAABAAAAAMAQAAAABDnAAsAAAAE0lEQVR42mNggAH+D0wMDMgIDgAZzgEKREBzNAAAAABJRU5ErkJggg==
              points:
              - - 7
                - 5
              - - 1
                - 1
              labels:
              - 1
              - 0
              module: auto
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/SegmentRequest'
            encoding:
              image:
                contentType: image/*
              points:
                contentType: application/json
              labels:
                contentType: application/json
              box:
                contentType: application/json
              mask:
                contentType: application/json
              objects:
                contentType: application/json
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/SegmentReply'
              example:
                image_id: 13327b4f1b8dc6b6ce5caf783132c5a566284092c3052ac3dc3ec1f4f767a37c
                width: 16
                height: 12
                module:
                  name: polyps
                  version: 1
                routing:
                  reason: matched
                  detail: The picture is like the examples of polyps.
                  scores:
                    polyps: 0.97
                    none: 0.03
                  distance: 0.01
                  radius: 0.04
                timings_ms:
                  total: 1800
                  input: 10
                  trunk: 990
                  route: 2
                  tail: 798
                masks:
                - object: 0
                  score: 0.98
                  box:
                  - 4
                  - 3
                  - 12
                  - 9
                  area: 48
                  rle:
                    size:
                    - 12
                    - 16
                    counts: c1660000000000000]1
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /images:
    post:
      tags:
      - pictures
      summary: Encode Image
      description: Encode and route a picture before its first click.
      operationId: encode_image
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ImageRequest'
            example:
              image: iVBORw0KGgoAAAANSUhEUgAAABAAAAAMAQAAAABDnAAsAAAAE0lEQVR42mNggAH+D0wMDMgIDgAZzgEKREBzNAAAAABJRU5ErkJggg==
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/ImageRequest'
            encoding:
              image:
                contentType: image/*
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ImageReply'
              example:
                image_id: 13327b4f1b8dc6b6ce5caf783132c5a566284092c3052ac3dc3ec1f4f767a37c
                width: 16
                height: 12
                module:
                  name: polyps
                  version: 1
                routing:
                  reason: matched
                  detail: The picture is like the examples of polyps.
                  scores:
                    polyps: 0.97
                    none: 0.03
                  distance: 0.01
                  radius: 0.04
                timings_ms:
                  total: 1800
                  input: 10
                  trunk: 990
                  route: 2
                  tail: 798
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /modules:
    get:
      tags:
      - modules
      summary: List Modules
      description: Every module with its versions. Retired ones are listed only on
        request.
      operationId: list_modules
      parameters:
      - name: retired
        in: query
        required: false
        schema:
          type: boolean
          default: false
          title: Retired
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModuleList'
              example:
                modules:
                - name: polyps
                  active: 1
                  retired: false
                  automatic: true
                  versions:
                  - version: 1
                    form: late
                    created: '2027-01-04T09:30:00Z'
                    examples: 20
                    metrics: {}
                  warnings: []
                none_examples: 30
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    post:
      tags:
      - modules
      summary: Upload Module
      description: 'Add the next version of a module. It serves from the next request
        on.


        `examples` are optional if the file carries routing embeddings, or if the
        module has an active version.'
      operationId: upload_module
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/Body_upload_module'
      responses:
        '201':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModuleInfo'
              example:
                name: polyps
                active: 1
                retired: false
                automatic: true
                versions:
                - version: 1
                  form: late
                  created: '2027-01-04T09:30:00Z'
                  examples: 20
                  metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /modules/{name}:
    get:
      tags:
      - modules
      summary: Get Module
      description: A module's versions, their metrics, and which is active.
      operationId: get_module
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModuleInfo'
              example:
                name: polyps
                active: 1
                retired: false
                automatic: true
                versions:
                - version: 1
                  form: late
                  created: '2027-01-04T09:30:00Z'
                  examples: 20
                  metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    delete:
      tags:
      - modules
      summary: Retire Module
      description: 'Stop serving a module. Its versions are kept, and activating one
        brings it back.


        With `purge`, its versions and examples are deleted for good. For `none`,
        that deletes plain SAM''s examples.'
      operationId: retire_module
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      - name: purge
        in: query
        required: false
        schema:
          type: boolean
          default: false
          title: Purge
      responses:
        '204':
          description: Successful Response
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /modules/{name}/file:
    get:
      tags:
      - modules
      summary: Download Module
      description: A version's file, with its routing embeddings. By default, the
        active version's.
      operationId: download_module
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      - name: version
        in: query
        required: false
        schema:
          anyOf:
          - type: integer
          - type: 'null'
          title: Version
      responses:
        '200':
          description: Successful Response
          content:
            application/octet-stream: {}
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /modules/{name}/active:
    put:
      tags:
      - modules
      summary: Activate Version
      description: Promote a version or roll back to one, together with its examples.
      operationId: activate_version
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Activation'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModuleInfo'
              example:
                name: polyps
                active: 1
                retired: false
                automatic: true
                versions:
                - version: 1
                  form: late
                  created: '2027-01-04T09:30:00Z'
                  examples: 20
                  metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /modules/{name}/routing:
    put:
      tags:
      - modules
      summary: Choose Routing
      description: Let `auto` choose a module, or serve it only by name, whatever
        the server decided.
      operationId: choose_routing
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RoutingChoice'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModuleInfo'
              example:
                name: polyps
                active: 1
                retired: false
                automatic: true
                versions:
                - version: 1
                  form: late
                  created: '2027-01-04T09:30:00Z'
                  examples: 20
                  metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /modules/{name}/examples:
    post:
      tags:
      - modules
      summary: Add Examples
      description: Add pictures to route by, or `replace` the earlier ones. The name
        `none` stands for plain SAM.
      operationId: add_examples
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/Body_add_examples'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ExamplesReply'
              example:
                name: polyps
                examples: 45
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /trainings:
    get:
      tags:
      - training
      summary: List Trainings
      operationId: list_trainings
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TrainingList'
              example:
                trainings:
                - id: 20270104-093000125000-5f1c
                  name: polyps
                  state: training
                  detail: Epoch 2 of 3.
                  done: 410
                  total: 840
                  epoch: 1
                  epochs: 3
                  loss: 1.1
                  losses:
                  - 1.6
                  seconds_left: 900
                  activated: false
                  metrics: {}
                  warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    post:
      tags:
      - training
      summary: Start Training
      description: Check a dataset and queue the training of a module's next version.
        It serves if it passes the gate.
      operationId: start_training
      requestBody:
        content:
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/Body_start_training'
        required: true
      responses:
        '202':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Training'
              example:
                id: 20270104-093000125000-5f1c
                name: polyps
                state: training
                detail: Epoch 2 of 3.
                done: 410
                total: 840
                epoch: 1
                epochs: 3
                loss: 1.1
                losses:
                - 1.6
                seconds_left: 900
                activated: false
                metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /trainings/{id}:
    get:
      tags:
      - training
      summary: Get Training
      description: Progress, and at the end the outcome.
      operationId: get_training
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Training'
              example:
                id: 20270104-093000125000-5f1c
                name: polyps
                state: training
                detail: Epoch 2 of 3.
                done: 410
                total: 840
                epoch: 1
                epochs: 3
                loss: 1.1
                losses:
                - 1.6
                seconds_left: 900
                activated: false
                metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    delete:
      tags:
      - training
      summary: Cancel Training
      description: Stop a training. The module and its stored dataset stay as they
        were.
      operationId: cancel_training
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Training'
              example:
                id: 20270104-093000125000-5f1c
                name: polyps
                state: training
                detail: Epoch 2 of 3.
                done: 410
                total: 840
                epoch: 1
                epochs: 3
                loss: 1.1
                losses:
                - 1.6
                seconds_left: 900
                activated: false
                metrics: {}
                warnings: []
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /datasets:
    get:
      tags:
      - training
      summary: List Datasets
      description: The pictures that each name has been trained on.
      operationId: list_datasets
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/DatasetList'
              example:
                datasets:
                - name: polyps
                  pictures: 300
                  held_out: 20
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /datasets/{name}:
    delete:
      tags:
      - training
      summary: Delete Dataset
      description: Delete a name's pictures, labels and features. Its module's versions
        are kept.
      operationId: delete_dataset
      parameters:
      - name: name
        in: path
        required: true
        schema:
          type: string
          title: Name
      responses:
        '204':
          description: Successful Response
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /videos:
    post:
      tags:
      - video
      summary: Upload Video
      description: Store a video file, or a zip of frames. As the whole body it streams
        to the store; in a form it is copied.
      operationId: upload_video
      parameters:
      - name: name
        in: query
        required: false
        schema:
          type: string
          maxLength: 255
          default: ''
          title: Name
      responses:
        '201':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/VideoInfo'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema:
              type: string
              format: binary
          multipart/form-data:
            schema:
              type: object
              properties:
                file:
                  type: string
                  format: binary
              required:
              - file
    get:
      tags:
      - video
      summary: List Videos
      operationId: list_videos
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/VideoList'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /videos/{id}:
    get:
      tags:
      - video
      summary: Get Video
      operationId: get_video
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/VideoInfo'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    delete:
      tags:
      - video
      summary: Delete Video
      description: Delete a video and its tracks, with their prompts, masks and checkpoints.
      operationId: delete_video
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '204':
          description: Successful Response
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /videos/{id}/masks:
    get:
      tags:
      - video
      summary: Video Masks
      description: The stored masks of the video's latest track.
      operationId: video_masks
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      - name: start
        in: query
        required: false
        schema:
          type: integer
          minimum: 0
          description: The first frame.
          default: 0
          title: Start
        description: The first frame.
      - name: stop
        in: query
        required: false
        schema:
          anyOf:
          - type: integer
            minimum: 0
          - type: 'null'
          description: The first frame that is left out.
          title: Stop
        description: The first frame that is left out.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MaskPage'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /tracks:
    get:
      tags:
      - video
      summary: List Tracks
      operationId: list_tracks
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TrackList'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    post:
      tags:
      - video
      summary: Start Track
      description: 'Track an uploaded video, detached: it goes on with nobody connected,
        and through a restart.'
      operationId: start_track
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/TrackRequest'
        required: true
      responses:
        '202':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TrackInfo'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /tracks/{id}:
    get:
      tags:
      - video
      summary: Get Track
      operationId: get_track
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TrackInfo'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    delete:
      tags:
      - video
      summary: Delete Track
      description: Stop a track, and delete its prompts, masks and checkpoints.
      operationId: delete_track
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '204':
          description: Successful Response
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /tracks/{id}/masks:
    get:
      tags:
      - video
      summary: Track Masks
      description: Stored masks, a page at a time.
      operationId: track_masks
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      - name: start
        in: query
        required: false
        schema:
          type: integer
          minimum: 0
          description: The first frame.
          default: 0
          title: Start
        description: The first frame.
      - name: stop
        in: query
        required: false
        schema:
          anyOf:
          - type: integer
            minimum: 0
          - type: 'null'
          description: The first frame that is left out.
          title: Stop
        description: The first frame that is left out.
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/MaskPage'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /tracks/{id}/masks.zip:
    get:
      tags:
      - video
      summary: Download Masks
      description: A DAVIS palette PNG for each frame that is tracked.
      operationId: download_masks
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/zip: {}
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /tracks/{id}/edits:
    get:
      tags:
      - video
      summary: List Edits
      description: Every prompt and correction that the track has had.
      operationId: list_edits
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/EditList'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
    post:
      tags:
      - video
      summary: Edit Track
      description: Add, correct, end or remove an object, or stop or start detached
        tracking.
      operationId: edit_track
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
              - $ref: '#/components/schemas/TrackPrompt'
              - $ref: '#/components/schemas/End'
              - $ref: '#/components/schemas/Remove'
              - $ref: '#/components/schemas/Detach'
              discriminator:
                propertyName: type
                mapping:
                  prompt: '#/components/schemas/TrackPrompt'
                  end: '#/components/schemas/End'
                  remove: '#/components/schemas/Remove'
                  detach: '#/components/schemas/Detach'
              title: Edit
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/TrackInfo'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /label-studio/health:
    get:
      tags:
      - labelling tools
      summary: Label Studio Health
      operationId: label_studio_health
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /label-studio/setup:
    post:
      tags:
      - labelling tools
      summary: Label Studio Setup
      description: Fails if the module in the path is not there. The host name and
        token in the body are never used.
      operationId: label_studio_setup
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/StudioVersion'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /label-studio/predict:
    post:
      tags:
      - labelling tools
      summary: Label Studio Predict
      description: Brush regions for smart points and boxes. Without any, as for batch
        predictions, each result is empty.
      operationId: label_studio_predict
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/StudioRequest'
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/StudioReply'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /cvat:
    post:
      tags:
      - labelling tools
      summary: Cvat Interactor
      description: One object's mask, as CVAT reads it.
      operationId: cvat_interactor
      parameters:
      - name: module
        in: query
        required: false
        schema:
          type: string
          maxLength: 80
          default: auto
          title: Module
      - name: rows
        in: query
        required: false
        schema:
          type: boolean
          description: Answer with rows of 0 and 1, which older releases read.
          default: false
          title: Rows
        description: Answer with rows of 0 and 1, which older releases read.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/CvatRequest'
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                anyOf:
                - $ref: '#/components/schemas/CvatShapes'
                - $ref: '#/components/schemas/CvatRows'
                title: Response Cvat Interactor
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /images/preview:
    post:
      tags:
      - page
      summary: Preview Image
      description: The picture as the server sees it, at up to 4,096 pixels a side.
        `X-Size` has its full width and height.
      operationId: preview_image
      requestBody:
        content:
          multipart/form-data:
            schema:
              $ref: '#/components/schemas/Body_preview_image'
        required: true
      responses:
        '200':
          description: Successful Response
          content:
            image/jpeg:
              schema:
                type: string
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /videos/{id}/frames/{index}:
    get:
      tags:
      - page
      summary: Video Frame
      description: A frame as the tracker sees it, at up to 4,096 pixels a side.
      operationId: video_frame
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      - name: index
        in: path
        required: true
        schema:
          type: integer
          minimum: 0
          title: Index
      responses:
        '200':
          description: Successful Response
          content:
            image/jpeg:
              schema:
                type: string
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /health:
    get:
      tags:
      - operations
      summary: Health
      description: The process is alive. Never waits for the model.
      operationId: health
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Health'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /ready:
    get:
      tags:
      - operations
      summary: Ready
      description: A worker has its model loaded and warm, and is not hung. Otherwise
        503.
      operationId: ready
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Readiness'
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
  /metrics:
    get:
      tags:
      - operations
      summary: Metrics
      description: In Prometheus's text format.
      operationId: metrics
      responses:
        '200':
          description: Successful Response
          content:
            text/plain:
              schema:
                type: string
        default:
          description: An error. Its `detail` says what to change.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
              example:
                type: urn:evermask:invalid-input
                title: Invalid input
                status: 422
                detail: There are 2 points and 1 labels. Give one label a point.
components:
  schemas:
    Activation:
      properties:
        version:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 1.0
          title: Version
          examples:
          - 1
      additionalProperties: false
      type: object
      required:
      - version
      title: Activation
    Body_add_examples:
      properties:
        examples:
          items:
            type: string
            format: binary
            contentMediaType: application/octet-stream
          type: array
          title: Examples
          description: Pictures of the domain, to route by.
        replace:
          type: boolean
          title: Replace
          default: false
      type: object
      required:
      - examples
      title: Body_add_examples
    Body_preview_image:
      properties:
        image:
          type: string
          format: binary
          contentMediaType: application/octet-stream
          title: Image
      type: object
      required:
      - image
      title: Body_preview_image
    Body_start_training:
      properties:
        name:
          type: string
          title: Name
        dataset:
          type: string
          format: binary
          contentMediaType: application/octet-stream
          title: Dataset
          description: A zip of pictures with masks or COCO JSON.
        epochs:
          anyOf:
          - type: integer
            maximum: 1000.0
            minimum: 1.0
          - type: 'null'
          title: Epochs
          description: By default, chosen by size.
        form:
          type: string
          enum:
          - late
          - paper
          title: Form
          default: late
        replace:
          type: boolean
          title: Replace
          description: Drop the name's stored dataset, and start afresh.
          default: false
        skip_unusable:
          type: boolean
          title: Skip Unusable
          description: Name unusable files in `warnings`, and go on.
          default: false
      type: object
      required:
      - name
      - dataset
      title: Body_start_training
    Body_upload_module:
      properties:
        name:
          type: string
          title: Name
        file:
          type: string
          format: binary
          contentMediaType: application/octet-stream
          title: File
        examples:
          anyOf:
          - items:
              type: string
              format: binary
              contentMediaType: application/octet-stream
            type: array
          - type: 'null'
          title: Examples
          description: Pictures of the domain, to route by.
      type: object
      required:
      - name
      - file
      title: Body_upload_module
    CvatRequest:
      properties:
        image:
          type: string
          title: Image
          description: Base64.
        pos_points:
          items:
            prefixItems:
            - type: number
            - type: number
            type: array
            maxItems: 2
            minItems: 2
          type: array
          maxItems: 128
          title: Pos Points
          default: []
        neg_points:
          items:
            prefixItems:
            - type: number
            - type: number
            type: array
            maxItems: 2
            minItems: 2
          type: array
          maxItems: 128
          title: Neg Points
          default: []
        obj_bbox:
          anyOf:
          - items:
              prefixItems:
              - type: number
              - type: number
              type: array
              maxItems: 2
              minItems: 2
            type: array
            maxItems: 2
          - type: 'null'
          title: Obj Bbox
          description: Two corners, or none.
      type: object
      required:
      - image
      title: CvatRequest
    CvatRows:
      properties:
        mask:
          items:
            items:
              type: integer
            type: array
          type: array
          title: Mask
      type: object
      required:
      - mask
      title: CvatRows
    CvatShape:
      properties:
        type:
          type: string
          const: mask
          title: Type
          default: mask
        points:
          items:
            type: integer
          type: array
          title: Points
          description: Runs along the rows of the box, background first, and then
            its corners.
      type: object
      required:
      - points
      title: CvatShape
    CvatShapes:
      properties:
        shapes:
          items:
            $ref: '#/components/schemas/CvatShape'
          type: array
          title: Shapes
      type: object
      required:
      - shapes
      title: CvatShapes
    DatasetInfo:
      properties:
        name:
          type: string
          title: Name
          description: The module that it trains.
        pictures:
          type: integer
          title: Pictures
        held_out:
          type: integer
          title: Held Out
          description: How many of them judge new versions, and are never trained
            on.
      type: object
      required:
      - name
      - pictures
      - held_out
      title: DatasetInfo
    DatasetList:
      properties:
        datasets:
          items:
            $ref: '#/components/schemas/DatasetInfo'
          type: array
          title: Datasets
      type: object
      required:
      - datasets
      title: DatasetList
    Detach:
      properties:
        type:
          type: string
          const: detach
          title: Type
          default: detach
        detached:
          type: boolean
          title: Detached
          default: true
      additionalProperties: false
      type: object
      title: Detach
      description: Track on with nobody following, or, with `false`, only as far as
        a follower's credit.
    EditList:
      properties:
        edits:
          items:
            oneOf:
            - $ref: '#/components/schemas/TrackPrompt'
            - $ref: '#/components/schemas/End'
            - $ref: '#/components/schemas/Remove'
            - $ref: '#/components/schemas/Detach'
            discriminator:
              propertyName: type
              mapping:
                detach: '#/components/schemas/Detach'
                end: '#/components/schemas/End'
                prompt: '#/components/schemas/TrackPrompt'
                remove: '#/components/schemas/Remove'
          type: array
          title: Edits
          description: Oldest first.
      type: object
      required:
      - edits
      title: EditList
    End:
      properties:
        type:
          type: string
          const: end
          title: Type
          default: end
        object:
          type: integer
          maximum: 254.0
          minimum: 1.0
          title: Object
          description: Yours to choose. It is the object's value in a DAVIS PNG.
        frame:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 0.0
          title: Frame
          description: Frames count from 0.
      additionalProperties: false
      type: object
      required:
      - object
      - frame
      title: End
      description: Stop an object where tracking meets this frame. It has no masks
        there or beyond, until its next prompt.
    ExamplesReply:
      properties:
        name:
          type: string
          title: Name
        examples:
          type: integer
          title: Examples
          description: How many pictures this domain is now routed by.
        warnings:
          items:
            type: string
          type: array
          title: Warnings
      type: object
      required:
      - name
      - examples
      - warnings
      title: ExamplesReply
    FrameMasks:
      properties:
        frame:
          type: integer
          title: Frame
        timestamp:
          anyOf:
          - type: number
          - type: 'null'
          title: Timestamp
          description: In seconds, as the file has it. Null for a folder of frames.
        name:
          anyOf:
          - type: string
          - type: 'null'
          title: Name
          description: For a folder of frames, the picture's file name.
        width:
          type: integer
          title: Width
        height:
          type: integer
          title: Height
        objects:
          items:
            $ref: '#/components/schemas/TrackedObject'
          type: array
          title: Objects
          description: No two overlap.
      type: object
      required:
      - frame
      - timestamp
      - name
      - width
      - height
      - objects
      title: FrameMasks
    Health:
      properties:
        status:
          type: string
          const: ok
          title: Status
          default: ok
      type: object
      title: Health
    ImageReply:
      properties:
        image_id:
          type: string
          title: Image Id
          description: The SHA-256 of the picture's file.
        width:
          type: integer
          title: Width
        height:
          type: integer
          title: Height
        module:
          anyOf:
          - $ref: '#/components/schemas/ModuleRef'
          - type: 'null'
          description: Null for plain SAM.
        routing:
          $ref: '#/components/schemas/Routing'
        timings_ms:
          additionalProperties:
            type: number
          type: object
          title: Timings Ms
          description: '`total`, and each stage that ran, with its wait.'
      type: object
      required:
      - image_id
      - width
      - height
      - module
      - routing
      - timings_ms
      title: ImageReply
    Learning:
      properties:
        memory:
          type: integer
          maximum: 128.0
          minimum: 2.0
          title: Memory
          description: How many frames the target model is fitted to.
          default: 32
        steps:
          type: integer
          maximum: 50.0
          minimum: 1.0
          title: Steps
          description: Optimiser steps an update.
          default: 3
        interval:
          type: integer
          maximum: 10000.0
          minimum: 1.0
          title: Interval
          description: Tracked frames between updates.
          default: 1
        pairs:
          type: integer
          maximum: 200.0
          minimum: 1.0
          title: Pairs
          description: How many earlier weights the regulariser holds.
          default: 20
        rcl:
          type: number
          maximum: 1000000.0
          minimum: 0.0
          title: Rcl
          description: λ, the weight of the RCL term. 0 is plain LWL.
          default: 8
      additionalProperties: false
      type: object
      title: Learning
      description: The settings of LWL-RCL. See docs/tracker.md.
    Mask:
      properties:
        object:
          type: integer
          title: Object
          description: The index of the prompt that this mask answers.
        score:
          type: number
          title: Score
          description: SAM's estimate of the mask's IoU, from 0 to 1.
        box:
          prefixItems:
          - type: integer
          - type: integer
          - type: integer
          - type: integer
          type: array
          maxItems: 4
          minItems: 4
          title: Box
          description: '`[x0, y0, x1, y1]`, ends excluded. Zeros if empty.'
        area:
          type: integer
          title: Area
          description: In pixels.
        rle:
          anyOf:
          - $ref: '#/components/schemas/Rle'
          - type: 'null'
        png:
          anyOf:
          - type: string
          - type: 'null'
          title: Png
          description: Base64; 0 and 255.
        polygon:
          anyOf:
          - items:
              items:
                type: integer
              type: array
            type: array
          - type: 'null'
          title: Polygon
          description: 'As in COCO: `[x, y, x, y, …]` for each part, along pixel edges,
            with holes cut out.'
      type: object
      required:
      - object
      - score
      - box
      - area
      title: Mask
    MaskPage:
      properties:
        frames:
          items:
            $ref: '#/components/schemas/FrameMasks'
          type: array
          title: Frames
          description: In order. Frames that are not tracked yet are left out.
        next:
          anyOf:
          - type: integer
          - type: 'null'
          title: Next
          description: The `start` for the rest of the range, or null at its end.
      type: object
      required:
      - frames
      - next
      title: MaskPage
    ModuleInfo:
      properties:
        name:
          type: string
          title: Name
        active:
          anyOf:
          - type: integer
          - type: 'null'
          title: Active
          description: The version that serves. Null if none does.
        retired:
          type: boolean
          title: Retired
          default: false
        automatic:
          type: boolean
          title: Automatic
          description: Whether `auto` may choose it. If not, it is served only by
            name.
          default: true
        versions:
          items:
            $ref: '#/components/schemas/VersionInfo'
          type: array
          title: Versions
        warnings:
          items:
            type: string
          type: array
          title: Warnings
      type: object
      required:
      - name
      - active
      - versions
      - warnings
      title: ModuleInfo
    ModuleList:
      properties:
        modules:
          items:
            $ref: '#/components/schemas/ModuleInfo'
          type: array
          title: Modules
        none_examples:
          type: integer
          title: None Examples
          description: How many pictures stand for plain SAM in routing.
      type: object
      required:
      - modules
      - none_examples
      title: ModuleList
    ModuleRef:
      properties:
        name:
          type: string
          title: Name
        version:
          type: integer
          title: Version
      type: object
      required:
      - name
      - version
      title: ModuleRef
    Readiness:
      properties:
        status:
          type: string
          const: ready
          title: Status
          default: ready
        device:
          type: string
          title: Device
          examples:
          - cpu (AMD EPYC) in bfloat16
        backbone:
          type: string
          title: Backbone
          description: What a module file must state to fit this server's SAM.
      type: object
      required:
      - device
      - backbone
      title: Readiness
    Remove:
      properties:
        type:
          type: string
          const: remove
          title: Type
          default: remove
        object:
          type: integer
          maximum: 254.0
          minimum: 1.0
          title: Object
          description: Yours to choose. It is the object's value in a DAVIS PNG.
      additionalProperties: false
      type: object
      required:
      - object
      title: Remove
      description: Take an object out of every frame.
    Rle:
      additionalProperties: false
      description: 'A mask in COCO''s run-length encoding: runs go down the columns,
        background first.'
      properties:
        size:
          description: Height, then width.
          maxItems: 2
          minItems: 2
          prefixItems:
          - type: integer
          - type: integer
          title: Size
          type: array
        counts:
          anyOf:
          - type: string
          - items:
              type: integer
            type: array
          description: COCO's compressed text, or the runs themselves.
          title: Counts
      required:
      - size
      - counts
      title: Rle
      type: object
    Routing:
      properties:
        reason:
          type: string
          enum:
          - requested
          - matched
          - nearest
          - plain
          - unfamiliar
          - no_modules
          title: Reason
          description: Why this module, or plain SAM, answered. See docs/routing.md.
        detail:
          type: string
          title: Detail
          description: The reason in a sentence.
        scores:
          additionalProperties:
            type: number
          type: object
          title: Scores
          description: The selector's five likeliest domains, best first.
          default: {}
        distance:
          anyOf:
          - type: number
          - type: 'null'
          title: Distance
          description: Cosine distance to the chosen domain's nearest example.
        radius:
          anyOf:
          - type: number
          - type: 'null'
          title: Radius
          description: The largest distance that this domain accepts.
      type: object
      required:
      - reason
      - detail
      title: Routing
    RoutingChoice:
      properties:
        automatic:
          type: boolean
          title: Automatic
          description: Whether `auto` may choose the module.
      additionalProperties: false
      type: object
      required:
      - automatic
      title: RoutingChoice
    SegmentReply:
      properties:
        image_id:
          type: string
          title: Image Id
          description: The SHA-256 of the picture's file.
        width:
          type: integer
          title: Width
        height:
          type: integer
          title: Height
        module:
          anyOf:
          - $ref: '#/components/schemas/ModuleRef'
          - type: 'null'
          description: Null for plain SAM.
        routing:
          $ref: '#/components/schemas/Routing'
        timings_ms:
          additionalProperties:
            type: number
          type: object
          title: Timings Ms
          description: '`total`, and each stage that ran, with its wait.'
        masks:
          items:
            $ref: '#/components/schemas/Mask'
          type: array
          title: Masks
      type: object
      required:
      - image_id
      - width
      - height
      - module
      - routing
      - timings_ms
      - masks
      title: SegmentReply
    SmartRegion:
      properties:
        type:
          type: string
          title: Type
        value:
          $ref: '#/components/schemas/SmartValue'
        to_name:
          anyOf:
          - type: string
          - type: 'null'
          title: To Name
        item_index:
          anyOf:
          - type: integer
            minimum: 0.0
          - type: 'null'
          title: Item Index
          description: Which of a task's several pictures it is on.
        is_positive:
          type: boolean
          title: Is Positive
          default: true
      type: object
      required:
      - type
      - value
      title: SmartRegion
    SmartValue:
      properties:
        x:
          anyOf:
          - type: number
            maximum: 1000000.0
            minimum: -1000000.0
          - type: 'null'
          title: X
        y:
          anyOf:
          - type: number
            maximum: 1000000.0
            minimum: -1000000.0
          - type: 'null'
          title: Y
        width:
          type: number
          maximum: 1000000.0
          minimum: -1000000.0
          title: Width
          default: 0
        height:
          type: number
          maximum: 1000000.0
          minimum: -1000000.0
          title: Height
          default: 0
        rotation:
          type: number
          title: Rotation
          default: 0
        keypointlabels:
          items:
            type: string
          type: array
          title: Keypointlabels
          default: []
        rectanglelabels:
          items:
            type: string
          type: array
          title: Rectanglelabels
          default: []
        labels:
          items:
            type: string
          type: array
          title: Labels
          default: []
      type: object
      title: SmartValue
      description: In percent of the picture as displayed.
    StudioContext:
      properties:
        result:
          items:
            $ref: '#/components/schemas/SmartRegion'
          type: array
          maxItems: 256
          title: Result
          default: []
      type: object
      title: StudioContext
    StudioParams:
      properties:
        context:
          anyOf:
          - $ref: '#/components/schemas/StudioContext'
          - type: 'null'
      type: object
      title: StudioParams
    StudioPrediction:
      properties:
        model_version:
          type: string
          title: Model Version
          default: evermask
        score:
          type: number
          title: Score
          default: 0
        result:
          items:
            additionalProperties: true
            type: object
          type: array
          title: Result
          default: []
      type: object
      title: StudioPrediction
    StudioReply:
      properties:
        results:
          items:
            $ref: '#/components/schemas/StudioPrediction'
          type: array
          title: Results
      type: object
      required:
      - results
      title: StudioReply
    StudioRequest:
      properties:
        tasks:
          items:
            $ref: '#/components/schemas/StudioTask'
          type: array
          title: Tasks
        label_config:
          type: string
          maxLength: 1048576
          title: Label Config
        params:
          $ref: '#/components/schemas/StudioParams'
          default: {}
      type: object
      required:
      - tasks
      - label_config
      title: StudioRequest
    StudioTask:
      properties:
        id:
          type: integer
          title: Id
          default: 0
        data:
          additionalProperties: true
          type: object
          title: Data
      type: object
      required:
      - data
      title: StudioTask
    StudioVersion:
      properties:
        model_version:
          type: string
          title: Model Version
          default: evermask
      type: object
      title: StudioVersion
    TrackInfo:
      properties:
        id:
          type: string
          title: Id
        options:
          $ref: '#/components/schemas/TrackOptions'
        state:
          type: string
          enum:
          - running
          - paused
          - finished
          - failed
          - expired
          title: State
        detail:
          type: string
          title: Detail
          description: The state or the failure in a sentence.
        detached:
          type: boolean
          title: Detached
        frames:
          type: integer
          title: Frames
          description: How many the video has, or how many have been pushed.
        objects:
          items:
            type: integer
          type: array
          title: Objects
        edits:
          type: integer
          title: Edits
          description: How many are stored.
        sequence:
          type: integer
          title: Sequence
          description: That of the latest frame to be tracked.
        left:
          type: integer
          title: Left
          description: Frames still to track.
        module:
          anyOf:
          - $ref: '#/components/schemas/ModuleRef'
          - type: 'null'
          description: Null for plain SAM.
        routing:
          anyOf:
          - $ref: '#/components/schemas/Routing'
          - type: 'null'
          description: Null until the first prompt is answered.
      type: object
      required:
      - id
      - options
      - state
      - detail
      - detached
      - frames
      - objects
      - edits
      - sequence
      - left
      - module
      - routing
      title: TrackInfo
    TrackList:
      properties:
        tracks:
          items:
            $ref: '#/components/schemas/TrackInfo'
          type: array
          title: Tracks
          description: Oldest first.
      type: object
      required:
      - tracks
      title: TrackList
    TrackOptions:
      properties:
        video:
          anyOf:
          - type: string
            maxLength: 64
          - type: 'null'
          title: Video
          description: An uploaded video's id. Null to push frames live.
        engine:
          type: string
          enum:
          - fused
          - sam
          title: Engine
          description: docs/video.md says which to choose.
          default: fused
        module:
          type: string
          maxLength: 80
          title: Module
          description: As for pictures. `auto` goes by the first prompted frame.
          default: auto
        start:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 0.0
          title: Start
          description: Frames count from 0.
          default: 0
        stop:
          anyOf:
          - type: integer
            exclusiveMaximum: 2147483648.0
            minimum: 1.0
          - type: 'null'
          title: Stop
          description: The first frame that is left out.
        stride:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 1.0
          title: Stride
          description: Track every nth frame, counted from `start`.
          default: 1
        direction:
          type: string
          enum:
          - both
          - forward
          - backward
          title: Direction
          description: From each object's first prompt. Live frames only go forward.
          default: both
        newest:
          type: boolean
          title: Newest
          description: 'For live frames: skip to the newest whenever the tracker is
            behind.'
          default: false
        learning:
          $ref: '#/components/schemas/Learning'
          default:
            memory: 32
            steps: 3
            interval: 1
            pairs: 20
            rcl: 8.0
      additionalProperties: false
      type: object
      title: TrackOptions
      description: What never changes once a track has begun.
    TrackPrompt:
      properties:
        points:
          anyOf:
          - items:
              prefixItems:
              - type: number
              - type: number
              type: array
              maxItems: 2
              minItems: 2
            type: array
            maxItems: 256
          - type: 'null'
          title: Points
          description: '`[[x, y], …]` in pixels.'
        labels:
          anyOf:
          - items:
              type: integer
              enum:
              - 0
              - 1
            type: array
            maxItems: 256
          - type: 'null'
          title: Labels
          description: For each point, 1 (object, the default) or 0 (background).
        box:
          anyOf:
          - prefixItems:
            - type: number
            - type: number
            - type: number
            - type: number
            type: array
            maxItems: 4
            minItems: 4
          - type: 'null'
          title: Box
          description: '`[x0, y0, x1, y1]` in pixels.'
        mask:
          anyOf:
          - $ref: '#/components/schemas/Rle'
          - type: 'null'
          description: An earlier mask to refine.
        type:
          type: string
          const: prompt
          title: Type
          default: prompt
        object:
          type: integer
          maximum: 254.0
          minimum: 1.0
          title: Object
          description: Yours to choose. It is the object's value in a DAVIS PNG.
          default: 1
        frame:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 0.0
          title: Frame
          description: Frames count from 0.
          default: 0
      additionalProperties: false
      type: object
      title: TrackPrompt
      description: Start an object, or correct it. A mask alone is taken as it is,
        and an empty one says that the object is away.
    TrackRequest:
      properties:
        video:
          anyOf:
          - type: string
            maxLength: 64
          - type: 'null'
          title: Video
          description: An uploaded video's id. Null to push frames live.
        engine:
          type: string
          enum:
          - fused
          - sam
          title: Engine
          description: docs/video.md says which to choose.
          default: fused
        module:
          type: string
          maxLength: 80
          title: Module
          description: As for pictures. `auto` goes by the first prompted frame.
          default: auto
        start:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 0.0
          title: Start
          description: Frames count from 0.
          default: 0
        stop:
          anyOf:
          - type: integer
            exclusiveMaximum: 2147483648.0
            minimum: 1.0
          - type: 'null'
          title: Stop
          description: The first frame that is left out.
        stride:
          type: integer
          exclusiveMaximum: 2147483648.0
          minimum: 1.0
          title: Stride
          description: Track every nth frame, counted from `start`.
          default: 1
        direction:
          type: string
          enum:
          - both
          - forward
          - backward
          title: Direction
          description: From each object's first prompt. Live frames only go forward.
          default: both
        newest:
          type: boolean
          title: Newest
          description: 'For live frames: skip to the newest whenever the tracker is
            behind.'
          default: false
        learning:
          $ref: '#/components/schemas/Learning'
          default:
            memory: 32
            steps: 3
            interval: 1
            pairs: 20
            rcl: 8.0
        prompts:
          items:
            $ref: '#/components/schemas/TrackPrompt'
          type: array
          maxItems: 10000
          title: Prompts
          default: []
      additionalProperties: false
      type: object
      title: TrackRequest
    TrackedObject:
      properties:
        object:
          type: integer
          title: Object
        present:
          type: boolean
          title: Present
        confidence:
          type: number
          title: Confidence
          description: From 0 to 1, that the object is in the frame. 1 or 0 where
            it was prompted.
        rle:
          $ref: '#/components/schemas/Rle'
          description: Empty unless the object is present.
      type: object
      required:
      - object
      - present
      - confidence
      - rle
      title: TrackedObject
    Training:
      properties:
        id:
          type: string
          title: Id
        name:
          type: string
          title: Name
          description: The module that it makes a version of.
        state:
          type: string
          enum:
          - queued
          - encoding
          - training
          - scoring
          - finished
          - failed
          - cancelled
          title: State
          default: queued
        detail:
          type: string
          title: Detail
          description: The state, the outcome or the failure in a sentence.
          default: Waiting for its turn.
        done:
          type: integer
          title: Done
          description: Pictures or steps finished in this state.
          default: 0
        total:
          type: integer
          title: Total
          default: 0
        epoch:
          type: integer
          title: Epoch
          description: Epochs finished.
          default: 0
        epochs:
          anyOf:
          - type: integer
          - type: 'null'
          title: Epochs
          description: Null until the default is worked out from the split.
        loss:
          anyOf:
          - type: number
          - type: 'null'
          title: Loss
          description: The mean of this epoch so far.
        losses:
          items:
            type: number
          type: array
          title: Losses
          description: The mean of each finished epoch.
          default: []
        seconds_left:
          anyOf:
          - type: number
          - type: 'null'
          title: Seconds Left
          description: An estimate for all that remains.
        version:
          anyOf:
          - type: integer
          - type: 'null'
          title: Version
          description: The version that it made.
        activated:
          type: boolean
          title: Activated
          description: Whether that version passed the gate.
          default: false
        metrics:
          additionalProperties:
            type: number
          type: object
          title: Metrics
          description: The gate's scores. See docs/training.md.
          default: {}
        warnings:
          items:
            type: string
          type: array
          title: Warnings
          default: []
      type: object
      required:
      - id
      - name
      title: Training
    TrainingList:
      properties:
        trainings:
          items:
            $ref: '#/components/schemas/Training'
          type: array
          title: Trainings
          description: Oldest first.
      type: object
      required:
      - trainings
      title: TrainingList
    VersionInfo:
      properties:
        version:
          type: integer
          title: Version
        form:
          type: string
          title: Form
        created:
          type: string
          format: date-time
          title: Created
        examples:
          type: integer
          title: Examples
          description: How many pictures this version is routed by.
        metrics:
          additionalProperties:
            type: number
          type: object
          title: Metrics
      type: object
      required:
      - version
      - form
      - created
      - examples
      - metrics
      title: VersionInfo
    VideoInfo:
      properties:
        id:
          type: string
          title: Id
        name:
          type: string
          title: Name
          description: The file's name when it was uploaded.
        created:
          type: string
          format: date-time
          title: Created
        width:
          type: integer
          title: Width
        height:
          type: integer
          title: Height
        frames:
          type: integer
          title: Frames
        damage:
          anyOf:
          - type: string
          - type: 'null'
          title: Damage
          description: Set if only a part could be read. That part can be tracked.
      type: object
      required:
      - id
      - name
      - created
      - width
      - height
      - frames
      title: VideoInfo
    VideoList:
      properties:
        videos:
          items:
            $ref: '#/components/schemas/VideoInfo'
          type: array
          title: Videos
          description: Oldest first.
      type: object
      required:
      - videos
      title: VideoList
    ImageRequest:
      additionalProperties: false
      properties:
        image:
          anyOf:
          - type: string
          - format: binary
            type: string
          - type: 'null'
          default: null
          description: 'The picture''s file: base64 in JSON, or a multipart file.'
          title: Image
        image_id:
          anyOf:
          - maxLength: 128
            type: string
          - type: 'null'
          default: null
          description: From an earlier reply, in place of `image`.
          title: Image Id
        module:
          default: auto
          description: '`auto`, `nearest` (never fall back to plain SAM), `none`,
            `NAME` or `NAME@VERSION`.'
          maxLength: 80
          title: Module
          type: string
      title: ImageRequest
      type: object
    Problem:
      description: An RFC 9457 problem document.
      properties:
        type:
          title: Type
          type: string
        title:
          title: Title
          type: string
        status:
          title: Status
          type: integer
        detail:
          description: What to change.
          title: Detail
          type: string
      required:
      - type
      - title
      - status
      - detail
      title: Problem
      type: object
    Prompt:
      additionalProperties: false
      description: 'What marks one object: any of points, a box and an earlier mask.'
      properties:
        points:
          anyOf:
          - items:
              maxItems: 2
              minItems: 2
              prefixItems:
              - type: number
              - type: number
              type: array
            maxItems: 256
            type: array
          - type: 'null'
          default: null
          description: '`[[x, y], …]` in pixels.'
          title: Points
        labels:
          anyOf:
          - items:
              enum:
              - 0
              - 1
              type: integer
            maxItems: 256
            type: array
          - type: 'null'
          default: null
          description: For each point, 1 (object, the default) or 0 (background).
          title: Labels
        box:
          anyOf:
          - maxItems: 4
            minItems: 4
            prefixItems:
            - type: number
            - type: number
            - type: number
            - type: number
            type: array
          - type: 'null'
          default: null
          description: '`[x0, y0, x1, y1]` in pixels.'
          title: Box
        mask:
          anyOf:
          - $ref: '#/components/schemas/Rle'
          - type: 'null'
          default: null
          description: An earlier mask to refine.
      title: Prompt
      type: object
    SegmentRequest:
      additionalProperties: false
      properties:
        image:
          anyOf:
          - type: string
          - format: binary
            type: string
          - type: 'null'
          default: null
          description: 'The picture''s file: base64 in JSON, or a multipart file.'
          title: Image
        image_id:
          anyOf:
          - maxLength: 128
            type: string
          - type: 'null'
          default: null
          description: From an earlier reply, in place of `image`.
          title: Image Id
        module:
          default: auto
          description: '`auto`, `nearest` (never fall back to plain SAM), `none`,
            `NAME` or `NAME@VERSION`.'
          maxLength: 80
          title: Module
          type: string
        points:
          anyOf:
          - items:
              maxItems: 2
              minItems: 2
              prefixItems:
              - type: number
              - type: number
              type: array
            maxItems: 256
            type: array
          - type: 'null'
          default: null
          description: '`[[x, y], …]` in pixels.'
          title: Points
        labels:
          anyOf:
          - items:
              enum:
              - 0
              - 1
              type: integer
            maxItems: 256
            type: array
          - type: 'null'
          default: null
          description: For each point, 1 (object, the default) or 0 (background).
          title: Labels
        box:
          anyOf:
          - maxItems: 4
            minItems: 4
            prefixItems:
            - type: number
            - type: number
            - type: number
            - type: number
            type: array
          - type: 'null'
          default: null
          description: '`[x0, y0, x1, y1]` in pixels.'
          title: Box
        mask:
          anyOf:
          - $ref: '#/components/schemas/Rle'
          - type: 'null'
          default: null
          description: An earlier mask to refine.
        objects:
          anyOf:
          - items:
              $ref: '#/components/schemas/Prompt'
            maxItems: 256
            minItems: 1
            type: array
          - type: 'null'
          default: null
          description: Several prompts, instead of one.
          title: Objects
        multimask:
          default: false
          description: Return SAM's three candidates for each object, best first.
          title: Multimask
          type: boolean
        format:
          default: rle
          enum:
          - rle
          - png
          - polygon
          title: Format
          type: string
      title: SegmentRequest
      type: object
  securitySchemes:
    key:
      type: http
      scheme: bearer
security:
- key: []
- {}
