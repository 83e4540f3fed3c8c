openapi: 3.0.3
info:
  title: Gyre
  version: "1"
  description: The HTTP routes of a head. Errors are plain text, except in predicting. jobs.md, rest.md and serve.md explain them and give the limits.
servers:
  - url: http://127.0.0.1:8265
security:
  - token: []
tags:
  - {name: training, description: Declared jobs}
  - {name: serving, description: Deployments}
  - {name: predicting, description: "Requests to a deployment, which also take its own key"}
  - {name: cluster, description: Nodes and resources}
  - {name: secrets, description: "Named secrets, whose values no route returns"}
  - {name: ray, description: "Ray's job interface"}

paths:
  /api/v1/ray/training:
    post:
      operationId: train
      tags: [training]
      summary: Submit a declared job
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DeclaredJob"}}}}
      responses:
        "200": {description: It is in the queue, content: {application/json: {schema: {$ref: "#/components/schemas/Accepted"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getTraining
      tags: [training]
      summary: A job of any kind, with its progress, metrics and checkpoint
      responses:
        "200": {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}/cancel:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    post:
      operationId: cancelTraining
      tags: [training]
      summary: Have a job save at its next step, and end
      responses:
        "200": {description: Whether it had not ended, content: {application/json: {schema: {$ref: "#/components/schemas/Stopped"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}/checkpoint:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getCheckpoint
      tags: [training]
      summary: The files of a job's last checkpoint, or of the best if it is a declared job with validation
      parameters: [{name: latest, in: query, schema: {type: boolean}, description: "The last, whatever the job had."}]
      responses:
        "200": {description: A zip, content: {application/zip: {schema: {type: string, format: binary}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}/checkpoint/fetched:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    post:
      operationId: markCheckpointFetched
      tags: [training]
      summary: Say that a copy of an ended job's checkpoint is stored, so that the head may forget the job when it is old
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}/outputs:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getOutputs
      tags: [training]
      summary: The files that an ended command wrote or changed in its uploaded working folder
      responses:
        "200": {description: A zip, content: {application/zip: {schema: {type: string, format: binary}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}/outputs/fetched:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    post:
      operationId: markOutputsFetched
      tags: [training]
      summary: Say that a copy of an ended job's outputs is stored, so that the head may forget the job when it is old
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/training/{job_id}/reports:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getReports
      tags: [training]
      summary: The next few of a job's reports, after a wait of up to 20 s if it has no news
      parameters: [{name: after, in: query, description: The last reply's next, schema: {type: integer, minimum: 0}}]
      responses:
        "200":
          description: Reports, of which there are no more if it has ended
          content:
            application/json:
              schema:
                type: object
                required: [reports, next, ended]
                properties:
                  next: {type: integer}
                  ended: {type: boolean}
                  reports:
                    type: array
                    items:
                      type: object
                      properties: {step: {type: integer}, epoch: {type: integer}, metrics: {type: object, nullable: true, additionalProperties: {type: number, nullable: true}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/serve/deploy:
    post:
      operationId: deploy
      tags: [serving]
      summary: Deploy a model or a pipeline, or roll a new version in
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Deploy"}}}}
      responses:
        "200": {description: It is checked and stored, content: {application/json: {schema: {$ref: "#/components/schemas/Deployment"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/serve/files:
    post:
      operationId: uploadForServing
      tags: [serving]
      summary: Upload a zip of a checkpoint, or a program, for a deployment
      requestBody: {required: true, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: Its name, content: {application/json: {schema: {type: object, properties: {file: {type: string}}}}}}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/serve/deployments:
    parameters: [{$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listDeployments
      tags: [serving]
      summary: The deployments that the token may see
      responses:
        "200": {description: By name, content: {application/json: {schema: {type: object, required: [deployments], properties: {deployments: {type: array, items: {$ref: "#/components/schemas/Deployment"}}}}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/serve/{name}:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: getDeployment
      tags: [serving]
      summary: One deployment, with its replicas
      responses:
        "200": {description: The deployment, content: {application/json: {schema: {$ref: "#/components/schemas/Deployment"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteDeployment
      tags: [serving]
      summary: End a deployment, once its requests are answered
      responses:
        "200": {description: It is gone, content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/serve/{name}/scale:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: scale
      tags: [serving]
      summary: Set the replicas of one stage, or of all
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Scale"}}}}
      responses:
        "200": {description: It is stored, content: {application/json: {schema: {$ref: "#/components/schemas/Deployment"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/serve/{name}/rollback:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: rollback
      tags: [serving]
      summary: Go back to the version before the one that answers, or cancel a new version that is being rolled out
      responses:
        "200": {description: It is stored, content: {application/json: {schema: {$ref: "#/components/schemas/Deployment"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/serve/applications/:
    get:
      operationId: listApplications
      tags: [ray]
      summary: The deployments, for Ray's `serve status`
      responses:
        "200": {description: Each is one of the applications, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Refused"}
  /serve/{name}/predict:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: predict
      tags: [predicting]
      summary: Answer for some rows
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [instances], properties: {instances: {type: array, maxItems: 10000, items: {}}}}}, image/*: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: One for each row, content: {application/json: {schema: {type: object, required: [predictions], properties: {predictions: {type: array, items: {}}}}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /serve/{name}/v1/chat/completions:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: createChatCompletion
      tags: [predicting]
      summary: Answer a conversation
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: As in OpenAI's API, content: {application/json: {schema: {type: object}}, text/event-stream: {schema: {type: string}}}}
        default: {description: An error in OpenAI's shape, content: {application/json: {schema: {type: object, required: [error]}}}}
  /serve/{name}/v1/completions:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: createCompletion
      tags: [predicting]
      summary: Continue a text
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: As in OpenAI's API, content: {application/json: {schema: {type: object}}, text/event-stream: {schema: {type: string}}}}
        default: {description: An error in OpenAI's shape, content: {application/json: {schema: {type: object, required: [error]}}}}
  /serve/{name}/v1/embeddings:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: createEmbedding
      tags: [predicting]
      summary: Embed texts
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: As in OpenAI's API, content: {application/json: {schema: {type: object}}}}
        default: {description: An error in OpenAI's shape, content: {application/json: {schema: {type: object, required: [error]}}}}
  /serve/{name}/v1/models:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listModels
      tags: [predicting]
      summary: List the one model
      responses:
        "200": {description: As in OpenAI's API, content: {application/json: {schema: {type: object}}}}
        default: {description: An error in OpenAI's shape, content: {application/json: {schema: {type: object, required: [error]}}}}
  /v2/models/{name}:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: getModel
      tags: [predicting]
      summary: A model's inputs and outputs, in the Open Inference Protocol
      responses:
        "200": {description: Its metadata, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /v2/models/{name}/ready:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: isModelReady
      tags: [predicting]
      summary: Whether a version answers
      responses:
        "200": {description: It does, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /v2/models/{name}/infer:
    parameters: [{$ref: "#/components/parameters/Deployment"}, {$ref: "#/components/parameters/Tenant"}]
    post:
      operationId: infer
      tags: [predicting]
      summary: Answer for tensors in JSON
      requestBody: {required: true, content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: The outputs, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /v2:
    get:
      operationId: getServer
      tags: [predicting]
      summary: The server's name
      security: []
      responses:
        "200": {description: Its metadata, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /v2/health/live:
    get:
      operationId: isLive
      tags: [predicting]
      summary: Whether the server lives
      security: []
      responses:
        "200": {description: It does, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /v2/health/ready:
    get:
      operationId: isReady
      tags: [predicting]
      summary: Whether the server takes requests
      security: []
      responses:
        "200": {description: It does, content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Unanswered"}
  /api/v1/ray/cluster/status:
    get:
      operationId: getClusterStatus
      tags: [cluster]
      summary: Nodes and jobs, as `gyre status --json` prints them
      responses:
        "200": {description: The cluster, content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/cluster/resources:
    get:
      operationId: getClusterResources
      tags: [cluster]
      summary: What the live nodes offer and use
      responses:
        "200": {description: The sums, content: {application/json: {schema: {$ref: "#/components/schemas/ClusterResources"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/cluster/tokens/reload:
    post:
      operationId: reloadTokens
      tags: [cluster]
      summary: Read the tenants' tokens again, and revoke those that are gone
      responses:
        "200": {description: They are in effect, content: {application/json: {schema: {type: object, additionalProperties: false}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/secrets:
    parameters: [{$ref: "#/components/parameters/Tenant"}]
    get:
      operationId: listSecrets
      tags: [secrets]
      summary: The secrets that the token may see
      responses:
        "200":
          description: By tenant and name
          content: {application/json: {schema: {type: object, required: [secrets], additionalProperties: false, properties: {secrets: {type: array, items: {$ref: "#/components/schemas/Secret"}}}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/ray/secrets/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string, maxLength: 128}}, {$ref: "#/components/parameters/Tenant"}]
    put:
      operationId: setSecret
      tags: [secrets]
      summary: Add or replace a secret
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [value], additionalProperties: false, properties: {value: {type: string, description: "From 4 bytes to 16 KiB."}}}}}
      responses:
        "200": {description: It is stored, content: {application/json: {schema: {type: object, additionalProperties: false}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteSecret
      tags: [secrets]
      summary: Delete a secret
      responses:
        "200": {description: It is gone, content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /metrics:
    get:
      operationId: getMetrics
      tags: [cluster]
      summary: The nodes, GPUs, jobs and deployments, for Prometheus
      responses:
        "200": {description: Metrics, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refused"}
  /debug/pprof/{name}:
    get:
      operationId: getProfile
      tags: [cluster]
      summary: A profile of a job's worker or, for the cluster's token, of the head
      parameters:
        - {name: name, in: path, required: true, schema: {enum: [profile, heap, allocs, goroutine, threadcreate], type: string}}
        - {name: job_id, in: query, schema: {type: string}}
        - {name: rank, in: query, schema: {type: integer, default: 0}}
        - {name: seconds, in: query, description: Of the CPU's profile, schema: {type: integer, minimum: 1, maximum: 300, default: 30}}
      responses:
        "200": {description: In pprof's format, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/gcs_healthz:
    get:
      operationId: health
      tags: [cluster]
      summary: Whether the head is up
      security: []
      responses:
        "200": {description: The word "success", content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/version:
    get:
      operationId: getVersion
      tags: [ray]
      summary: The release of Ray's interface that this is
      responses:
        "200": {description: The versions, content: {application/json: {schema: {$ref: "#/components/schemas/Version"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/ray/version:
    get:
      operationId: getRayVersion
      tags: [ray]
      summary: The same
      responses:
        "200": {description: The versions, content: {application/json: {schema: {$ref: "#/components/schemas/Version"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/packages/gcs/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string, maxLength: 255}}]
    get:
      operationId: hasPackage
      tags: [ray]
      summary: Whether a zip need not be uploaded
      responses:
        "200": {description: The head has it}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: putPackage
      tags: [ray]
      summary: Upload a zip or a wheel, for `gcs://NAME` in a runtime_env
      requestBody: {required: true, content: {application/zip: {schema: {type: string, format: binary}}}}
      responses:
        "200": {description: It is stored}
        "400": {$ref: "#/components/responses/BadRequest"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        default: {$ref: "#/components/responses/Refused"}
  /api/jobs/:
    post:
      operationId: submit
      tags: [ray]
      summary: Submit a command
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}}
      responses:
        "200": {description: It is stored, content: {application/json: {schema: {$ref: "#/components/schemas/Submitted"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/NotNow"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      operationId: listJobs
      tags: [ray]
      summary: The jobs of every kind that the token may see
      parameters:
        - {name: tenant_id, in: query, schema: {type: string}}
        - {name: namespace, in: query, schema: {type: string}}
      responses:
        "200": {description: The oldest first, content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Job"}}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/jobs/{job_id}:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getJob
      tags: [ray]
      summary: One job
      responses:
        "200": {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteJob
      tags: [ray]
      summary: Forget a job that has ended
      responses:
        "200": {description: It is gone, content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        "500": {$ref: "#/components/responses/NotNow"}
        default: {$ref: "#/components/responses/Refused"}
  /api/jobs/{job_id}/stop:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    post:
      operationId: stopJob
      tags: [ray]
      summary: Ask a job to end
      responses:
        "200": {description: Whether it had not ended, content: {application/json: {schema: {$ref: "#/components/schemas/Stopped"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/jobs/{job_id}/logs:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: getLog
      tags: [ray]
      summary: The log so far
      responses:
        "200":
          description: As JSON, or byte for byte if Accept begins with text/plain
          content:
            application/json: {schema: {type: object, required: [logs], additionalProperties: false, properties: {logs: {type: string}}}}
            text/plain: {schema: {type: string}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/jobs/{job_id}/logs/tail:
    parameters: [{$ref: "#/components/parameters/JobID"}]
    get:
      operationId: tailLog
      tags: [ray]
      summary: The log from its start, as it grows
      responses:
        "101": {description: "A websocket of text frames, which closes with 1000 once the job has ended"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Refused"}
  /api/cluster_status:
    get:
      operationId: getRayStatus
      tags: [ray]
      summary: The nodes, resources and pending demands that `ray status` prints
      parameters:
        - {name: format, in: query, schema: {type: string, default: "0"}, description: "1 makes clusterStatus text."}
      responses:
        "200":
          description: The status, as Ray's autoscaler reports it
          content:
            application/json:
              schema:
                type: object
                required: [result, msg, data]
                properties:
                  result: {type: boolean}
                  msg: {type: string}
                  data:
                    type: object
                    required: [clusterStatus]
                    additionalProperties: false
                    properties:
                      autoscalingStatus: {type: string, description: The status as text}
                      autoscalingError: {type: string, nullable: true, description: Always null}
                      clusterStatus:
                        oneOf:
                          - {type: string}
                          - {type: object, required: [time, loadMetricsReport, autoscalerReport]}
        default: {$ref: "#/components/responses/Refused"}
  /api/v0/nodes:
    parameters:
      - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 100}}
      - {name: filter_keys, in: query, schema: {type: array, items: {type: string}}}
      - {name: filter_predicates, in: query, schema: {type: array, items: {type: string, enum: ["=", "!="]}}}
      - {name: filter_values, in: query, schema: {type: array, items: {type: string}}}
    get:
      operationId: listNodeRows
      tags: [ray]
      summary: For `ray list nodes`
      responses:
        "200": {description: The rows, content: {application/json: {schema: {$ref: "#/components/schemas/Rows"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v0/jobs:
    parameters:
      - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 100}}
      - {name: filter_keys, in: query, schema: {type: array, items: {type: string}}}
      - {name: filter_predicates, in: query, schema: {type: array, items: {type: string, enum: ["=", "!="]}}}
      - {name: filter_values, in: query, schema: {type: array, items: {type: string}}}
    get:
      operationId: listJobRows
      tags: [ray]
      summary: For `ray list jobs`
      responses:
        "200": {description: The rows, content: {application/json: {schema: {$ref: "#/components/schemas/Rows"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        default: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The cluster's token, or a tenant's."}
  parameters:
    JobID: {name: job_id, in: path, required: true, schema: {type: string}}
    Deployment: {name: name, in: path, required: true, schema: {type: string}}
    Tenant: {name: tenant_id, in: query, schema: {type: string}, description: "Whose deployment or secret the cluster's token means."}
  responses:
    Unanswered:
      description: "400 for a bad row, 401, 403, 404, 413 past a limit, 500 for a function's error, and 503 with Retry-After for a full queue"
      content: {application/json: {schema: {type: object, required: [error], properties: {error: {type: string}}}}}
    BadRequest: {description: "What is wrong with the request", content: {text/plain: {schema: {type: string}}}}
    NotFound: {description: "There is none that the token may see", content: {text/plain: {schema: {type: string}}}}
    TooSlow: {description: "The body came too slowly", content: {text/plain: {schema: {type: string}}}}
    TooLarge: {description: "The body is past its limit", content: {text/plain: {schema: {type: string}}}}
    NotNow: {description: "As on Ray: the id is in use, or the job has not ended", content: {text/plain: {schema: {type: string}}}}
    Refused: {description: "401 for no token; 403 for a wrong one, a tenant's overreach or another site's page; 405 for a browser; 429 past a limit of jobs or requests", content: {text/plain: {schema: {type: string}}}}
  schemas:
    Status: {type: string, enum: [PENDING, RUNNING, SUCCEEDED, FAILED, STOPPED]}
    Secret:
      type: object
      required: [name, tenant_id, update_time]
      additionalProperties: false
      properties:
        name: {type: string}
        tenant_id: {type: string}
        update_time: {type: integer, description: In Unix milliseconds.}
    Texts: {type: object, additionalProperties: {type: string}}
    Amounts: {type: object, additionalProperties: {type: number}, description: "By name: CPU, GPU, memory in bytes, and any other."}
    Accepted: {type: object, required: [job_id], additionalProperties: false, properties: {job_id: {type: string}}}
    Stopped: {type: object, required: [stopped], additionalProperties: false, properties: {stopped: {type: boolean}}}
    Deleted: {type: object, required: [deleted], additionalProperties: false, properties: {deleted: {type: boolean}}}
    Submitted:
      type: object
      required: [job_id, submission_id]
      additionalProperties: false
      properties: {job_id: {type: string}, submission_id: {type: string}}
    Version:
      type: object
      required: [version, ray_version]
      properties: {version: {type: string}, ray_version: {type: string}, ray_commit: {type: string}, server: {type: string}}
    DeclaredJob:
      type: object
      description: A job file as JSON. command.md explains the keys. Paths are those of the nodes.
      required: [train_path]
      additionalProperties: false
      properties:
        # Generated from internal/jobspec/job.go by go generate.
        train_path:
          {type: string,
           description: "The data to train on: a CSV, Parquet or JSON file, a folder, a glob or a bucket's URL."}
        validation_path:
          {type: string,
           description: "The data to validate on. As a flag it may also be the fraction of the rows to hold out."}
        validation_fraction:
          {type: number, minimum: 0, maximum: 1, exclusiveMaximum: true,
           description: "The share of the training rows to hold out for validation."}
        split_time:
          {type: string,
           description: "The column of times by which rows are held out: the latest ones, and never an earlier row."}
        split_by:
          {type: string,
           description: "The column of groups, such as users, whose rows are all held out or all trained on."}
        folds:
          {type: integer, minimum: 2, maximum: 100,
           description: "The number of folds to cross-validate on, before training on all rows."}
        label:
          {oneOf: [{type: string}, {type: array, items: {type: string}}],
           description: "The column to predict. Give it again for each further label, or in a file as a list."}
        more_labels:
          {type: array, items: {type: string},
           description: "The labels after the first, for a network that predicts several."}
        item_columns:
          {type: array, items: {type: string},
           description: "The columns that describe the label's item, for the second of two towers."}
        exclude:
          {type: array, items: {type: string},
           description: "The columns that are not features."}
        task:
          {type: string, enum: [classify, regress],
           description: "What the label is for: classify or regress."}
        categorical:
          {type: array, items: {type: string},
           description: "Columns that are categories, whatever they look like."}
        numeric:
          {type: array, items: {type: string},
           description: "Columns that are numbers, though they look like ids."}
        max_categories:
          {type: integer, minimum: 1,
           description: "The most values of a category that are told apart."}
        min_count:
          {type: integer, minimum: 1,
           description: "The fewest training rows that give an id its own embedding. Rarer ids share one with unseen ids."}
        embedding_memory:
          {type: string,
           description: "The budget for all embedding tables, a size such as 2GiB. Ids that do not fit are hashed."}
        normalize:
          {oneOf: [{type: boolean}, {type: string}],
           description: "How numbers are scaled: standard, robust, minmax or none."}
        transforms:
          {type: array, items: {type: string},
           description: "Names Go functions that map or filter rows, in a program that registers them."}
        shuffle:
          {type: boolean,
           description: "Gives each epoch a fresh order. False keeps the files' order."}
        memory:
          {type: string,
           description: "Each worker's budget for data, a size such as 256MiB. Rows that do not fit are streamed."}
        format:
          {type: string, enum: [csv, json, parquet],
           description: "The files' format: csv, json or parquet."}
        delimiter:
          {type: string,
           description: "The mark between a CSV file's fields, or tab."}
        decimal:
          {type: string, enum: [point, comma],
           description: "The decimal mark, if numbers such as 1,234 leave it open: point or comma."}
        date_order:
          {type: string, enum: [dmy, mdy, ymd],
           description: "The order of day, month and year, if dates such as 01/02/2024 leave it open: dmy, mdy or ymd."}
        quote:
          {type: string, enum: [double, backslash, none],
           description: "How CSV writes a quote inside quotes: double, backslash or none. With none, quotes are plain text."}
        encoding:
          {type: string,
           description: "The name of the text files' encoding, such as windows-1252 or shift_jis."}
        no_header:
          {type: boolean,
           description: "Reads a CSV file's first line as a row. The columns are then column_1, column_2 and so on."}
        missing:
          {type: array, items: {type: string},
           description: "Further markers of a missing value, such as -999."}
        skip_bad_rows:
          {type: integer,
           description: "The most bad rows to skip and report."}
        input:
          {type: string, enum: [table, images, text, graph],
           description: "The kind of data: table, images, text or graph."}
        image_column:
          {type: string,
           description: "Parquet's column of images."}
        image_size:
          {oneOf: [{type: integer}, {type: string}],
           description: "The size that images are resized to, such as 32 or 32x48."}
        crop:
          {type: integer,
           description: "Pads training images by N pixels, and crops them at random."}
        flip:
          {type: boolean,
           description: "Mirrors half of the training images."}
        tokenizer:
          {type: string,
           description: "A Hugging Face tokenizer.json file, or a folder with that or with vocab.json and merges.txt."}
        text_column:
          {type: string,
           description: "A table's column of text or tokens."}
        pair_column:
          {type: string,
           description: "A table's second column of text, for an encoder that takes pairs."}
        chat_template:
          {type: string,
           description: "A Jinja file that turns a conversation into text, or none."}
        max_length:
          {type: integer, minimum: 1, maximum: 1048576,
           description: "The most tokens in a row."}
        edges:
          {type: string,
           description: "The table of edges, for a graph whose nodes are the training data."}
        node_id:
          {type: string,
           description: "The nodes' column of ids."}
        neighbours:
          {type: integer, minimum: 1,
           description: "The number of neighbours to sample for each node."}
        directed:
          {type: boolean,
           description: "Follows an edge only from its source to its target."}
        model:
          {type: string,
           description: "A network's architecture, such as mlp:256,256 or resnet:20, or trees for gradient boosting."}
        layers:
          {type: array, items: {oneOf: [{type: string}, {type: object}]},
           description: "A network's layers, in place of a model."}
        activation:
          {type: string, enum: [relu, gelu, gelu_tanh, tanh],
           description: "The function after each hidden layer: relu, gelu, gelu_tanh or tanh."}
        dropout:
          {type: number,
           description: "The dropout probability after each hidden layer."}
        weights:
          {type: string,
           description: "Where the first weights come from: hf://OWNER/NAME, such a model's folder, a safetensors file or a run."}
        reset:
          {type: array, items: {type: string},
           description: "The layers that start afresh, and not from those weights."}
        freeze:
          {type: array, items: {type: string},
           description: "The layers that are not trained, such as conv1,layer1, or globs of their names."}
        lora:
          {type: integer, minimum: 1, maximum: 1024,
           description: "The rank of low-rank adapters to train, in place of the weights."}
        lora_alpha:
          {type: number, minimum: 0, exclusiveMinimum: true,
           description: "The number that, divided by the rank, scales an adapter's result."}
        lora_dropout:
          {type: number, minimum: 0, maximum: 1, exclusiveMaximum: true,
           description: "The dropout probability of an adapter's input."}
        lora_targets:
          {type: array, items: {type: string},
           description: "The linear layers that get adapters, by the ends of their names, such as q_proj,v_proj."}
        quantize:
          {type: string, enum: [bf16, 8, 4],
           description: "The format of the frozen weights under LoRA: bf16, or 8 or 4 bits: bf16, 8 or 4."}
        base:
          {type: string,
           description: "The model that the adapters are for: a folder or an hf:// URL."}
        epochs:
          {type: integer, minimum: 1, maximum: 1073741824,
           description: "The number of passes over the data, or of boosting rounds."}
        patience:
          {type: integer, minimum: 0, maximum: 1073741824,
           description: "Stops the run after N epochs without a better score: on the validation data, or else the training loss."}
        batch_size:
          {type: integer, minimum: 1, maximum: 16777216,
           description: "The number of rows in a batch, over all workers."}
        accumulate:
          {type: integer, minimum: 1,
           description: "The number of batches whose gradients make one step."}
        optimizer:
          {type: string, enum: [adam, adamw, sgd],
           description: "The algorithm that updates the weights: adam, adamw or sgd."}
        learning_rate:
          {type: number, minimum: 0, exclusiveMinimum: true,
           description: "The learning rate, before the schedule scales it."}
        momentum:
          {type: number,
           description: "SGD's momentum."}
        beta1:
          {type: number, minimum: 0, maximum: 1, exclusiveMaximum: true,
           description: "Adam's decay of its mean of the gradients."}
        beta2:
          {type: number, minimum: 0, maximum: 1, exclusiveMaximum: true,
           description: "Adam's decay of its mean of the squared gradients."}
        weight_decay:
          {type: number,
           description: "The strength of weight decay."}
        clip_norm:
          {type: number,
           description: "The largest norm of the gradient."}
        schedule:
          {type: string, enum: [constant, cosine, linear, step, restarts],
           description: "How the learning rate changes after the warm-up: constant, cosine, linear, step or restarts."}
        schedule_floor:
          {type: number, minimum: 0, maximum: 1,
           description: "The fraction of the learning rate that is left when a cosine or linear schedule ends."}
        warmup_steps:
          {type: integer, minimum: 0, maximum: 1073741824,
           description: "The number of steps over which the learning rate climbs."}
        loss:
          {type: string,
           description: "The loss of numeric labels: squared_error, poisson or quantile, or each one's as in visits=poisson."}
        quantiles:
          {type: array, items: {type: number},
           description: "The quantiles that the quantile loss predicts."}
        sample_weight:
          {type: string,
           description: "The column of each training row's weight."}
        class_weights:
          {type: object, additionalProperties: {type: number},
           description: "A list of classes' weights in the loss: spam=5,ham=1, or in a file {spam: 5}."}
        label_smoothing:
          {type: number, minimum: 0, maximum: 1,
           description: "The share of each target that is spread over all classes."}
        metrics:
          {type: array, items: {type: string},
           description: "Further metrics to validate with, such as auc, pr_auc, f1, log_loss, mae, r2 or top_5."}
        monitor:
          {type: string,
           description: "The metric that chooses the best checkpoint and stops the run."}
        seed:
          {type: integer, minimum: 0,
           description: "The seed of the weights, the order, the holdout and dropout."}
        precision:
          {type: string, enum: [float32, bf16, tf32, fp16],
           description: "The format of the operands of matrix products: float32, bf16, tf32 or fp16. Only a GPU has tf32 and fp16."}
        max_depth:
          {type: integer, minimum: 1, maximum: 20,
           description: "A tree's most levels of splits."}
        min_child_weight:
          {type: number, minimum: 0,
           description: "The least sum of Hessians in a leaf."}
        gamma:
          {type: number, minimum: 0,
           description: "The least gain that a split must bring."}
        reg_lambda:
          {type: number, minimum: 0,
           description: "The L2 penalty on the leaves."}
        reg_alpha:
          {type: number, minimum: 0,
           description: "The L1 penalty on the leaves."}
        subsample:
          {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1,
           description: "The share of the rows that each tree sees."}
        colsample_bytree:
          {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1,
           description: "The share of the columns that each tree sees."}
        colsample_bylevel:
          {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1,
           description: "The share of a tree's columns that each level sees."}
        colsample_bynode:
          {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1,
           description: "The share of a level's columns that each split sees."}
        max_bin:
          {type: integer, minimum: 2, maximum: 256,
           description: "The most bins that a column is divided into."}
        max_cat_to_onehot:
          {type: integer, minimum: 1, maximum: 2147483647,
           description: "Makes a category with fewer values split off one at a time."}
        max_cat_threshold:
          {type: integer, minimum: 0, maximum: 2147483647,
           description: "The most values of a category to split off at once. With 0, splits use target statistics."}
        random_cuts:
          {type: integer, minimum: 0, maximum: 256,
           description: "The number of random thresholds that a split tries for a column, or 0 for all."}
        num_workers:
          {oneOf: [{type: integer}, {type: string}],
           description: "The number of worker processes, up to 1,024. MIN:MAX shrinks and grows with a cluster."}
        min_workers:
          {type: integer, minimum: 1,
           description: "The fewest workers that the job may shrink to."}
        threads:
          {type: integer,
           description: "The number of threads of each worker."}
        use_gpu:
          {type: boolean,
           description: "Gives each worker a GPU to train on."}
        gpus_per_worker:
          {type: number,
           description: "Gives each worker this share of a GPU, such as 0.5."}
        transport:
          {type: string, enum: [auto, tcp, grpc],
           description: "How workers exchange gradients: auto, tcp or grpc. With auto, those on one host use shared memory, and others TCP."}
        plaintext:
          {type: boolean,
           description: "Leaves what workers send each other unencrypted, for a network that you trust."}
        gradient_compression:
          {type: string, enum: [none, bf16, fp16],
           description: "Sends gradients between workers as 16-bit values, which halves the bytes: none, bf16 or fp16."}
        max_restarts:
          {type: integer,
           description: "The most times that lost workers are replaced between two checkpoints."}
        step_timeout:
          {type: number, minimum: 0, maximum: 100000000,
           description: "The most seconds that a worker waits for another."}
        zero:
          {type: integer,
           description: "The ZeRO stage: 1 shards the optimizer's state, 2 the gradients too, and 3 the weights too, as FSDP does."}
        shard_embeddings:
          {type: boolean,
           description: "Divides the rows of each large embedding table among the workers."}
        offload:
          {type: boolean,
           description: "Keeps the weights and the optimizer's state in the host's memory, and off the GPU."}
        tensor_parallel:
          {type: integer,
           description: "The number of workers that share each linear and attention layer."}
        sequence_parallel:
          {type: boolean,
           description: "Has those workers share the positions of a sequence too."}
        pipeline_parallel:
          {type: integer,
           description: "The number of stages that the layers are divided into."}
        micro_batches:
          {type: integer,
           description: "The number of passes that a replica's rows of a batch are divided into."}
        activation_checkpointing:
          {type: boolean,
           description: "Recomputes activations in the backward pass, instead of keeping them."}
        sync_every:
          {oneOf: [{type: integer}, {type: string}],
           description: "Turns on local SGD, which averages the weights after this interval: 50 for steps, or 2epochs."}
        outer_optimizer:
          {type: string, enum: [average, diloco],
           description: "How local SGD combines the workers' weights: average or diloco."}
        outer_learning_rate:
          {type: number, minimum: 0, exclusiveMinimum: true,
           description: "DiLoCo's outer learning rate."}
        outer_momentum:
          {type: number,
           description: "DiLoCo's outer momentum."}
        strategy:
          {type: string, enum: [all-reduce, parameter-server],
           description: "How gradients are combined: all-reduce or parameter-server. A parameter server suits uneven workers."}
        staleness:
          {type: integer,
           description: "The number of earlier steps that a parameter server's step may begin without."}
        detach:
          {type: boolean,
           description: "Returns the job's id once the cluster has accepted it, and leaves it running."}
        resources_per_worker:
          {type: object, additionalProperties: {oneOf: [{type: number}, {type: string}]},
           description: "A list of what each worker needs: CPU=4,memory=8GiB,ssd=1, or in a file {CPU: 4}."}
        placement:
          {type: string, enum: [pack, spread],
           description: "Packs the workers on as few nodes as possible, or spreads them: pack or spread."}
        priority:
          {type: integer, minimum: -100, maximum: 100,
           description: "A number from -100 to 100. A job takes workers from jobs that have a lower one."}
        time_limit:
          {type: number, minimum: 0, maximum: 100000000,
           description: "The time after which the job saves and stops, such as 2h, or in seconds. Waiting does not count."}
        secrets:
          {type: array, items: {type: string},
           description: "A list of the cluster's secrets that the workers get as variables, such as HF_TOKEN."}
        tenant_id:
          {type: string,
           description: "The name of whose job it is. The queue is fair between tenants, and checkpoints record it."}
        namespace:
          {type: string,
           description: "A label that groups a cluster's jobs. Checkpoints record it."}
        storage_path:
          {type: string,
           description: "The run's folder. One that holds another run is refused."}
        resume:
          {type: boolean,
           description: "Goes on from the latest checkpoint in that folder."}
        keep:
          {type: integer,
           description: "The number of best checkpoints to keep besides the latest."}
        checkpoint_every:
          {type: integer, minimum: 0, maximum: 1073741824,
           description: "Saves every N steps, as well as after each epoch."}
        # End of the generated part.
    Submission:
      type: object
      required: [entrypoint]
      additionalProperties: false
      properties:
        entrypoint: {type: string, description: A line for /bin/sh.}
        submission_id: {type: string, nullable: true, maxLength: 200}
        job_id: {type: string, nullable: true, description: The old name of submission_id.}
        metadata: {type: object, nullable: true, additionalProperties: {type: string}}
        runtime_env: {type: object, nullable: true, description: "A field that cannot be honoured fails the job, and not the request."}
        entrypoint_num_cpus: {type: number, nullable: true}
        entrypoint_num_gpus: {type: number, nullable: true}
        entrypoint_memory: {type: number, nullable: true, description: In bytes.}
        entrypoint_resources: {type: object, nullable: true, additionalProperties: {type: number}}
        entrypoint_label_selector: {type: object, nullable: true, description: "Unless it is empty, it fails the job."}
        num_workers: {type: integer, minimum: 0, maximum: 1024, description: "Ranks with torchrun's variables, each with those resources."}
        max_restarts: {type: integer, minimum: 0, description: "By default 3 with num_workers, and else 0."}
        tf_config: {type: boolean}
        min_workers: {type: integer, minimum: 0, description: "The ranks start with as few as this, and again whenever there can be more."}
        placement: {type: string, enum: [pack, spread, strict_pack, strict_spread]}
        priority: {type: integer, minimum: -100, maximum: 100, description: "It takes workers from jobs that have a lower one."}
        time_limit: {type: number, minimum: 0, maximum: 100000000, description: "The seconds that it may run for."}
        secrets: {type: array, items: {type: string}, description: "The names of the tenant's secrets that its processes get as variables."}
        attended: {type: object, description: "Only for Gyre's Python package, which stays attached to the job."}
        resume_from: {type: string, description: "An ended job, whose last checkpoint this one begins with."}
        tenant_id: {type: string}
        namespace: {type: string}
    Job:
      type: object
      required: [type, job_id, submission_id, status, entrypoint, message, start_time, end_time, progress, metrics, checkpoint, tenant_id, namespace]
      additionalProperties: false
      properties:
        type: {type: string, enum: [SUBMISSION]}
        submission_id: {type: string}
        job_id: {type: string, nullable: true, description: "The same under /api/v1. Elsewhere null, as for Ray's jobs that have no driver."}
        status: {$ref: "#/components/schemas/Status"}
        entrypoint: {type: string}
        message: {type: string, description: "Why it waits, or how it ended."}
        error_type: {type: string, nullable: true}
        driver_exit_code: {type: integer, nullable: true, description: Negative for a signal.}
        start_time: {type: integer, format: int64, description: "Of its submission, in Unix milliseconds."}
        end_time: {type: integer, format: int64, nullable: true}
        metadata: {$ref: "#/components/schemas/Texts"}
        runtime_env: {type: object}
        driver_info: {type: object, nullable: true}
        driver_agent_http_address: {type: string, nullable: true}
        driver_node_id: {type: string, nullable: true}
        tenant_id: {type: string}
        namespace: {type: string}
        priority: {type: integer}
        parent_id: {type: string, description: The job whose command submitted this one.}
        nodes: {type: array, items: {type: string}, description: "Of each worker, while it runs."}
        progress:
          type: object
          required: [step, total_steps, epoch, rows, generation]
          additionalProperties: false
          properties:
            step: {type: integer, format: int64}
            total_steps: {type: integer, format: int64, description: 0 if not known.}
            epoch: {type: integer, format: int64}
            rows: {type: integer, format: int64}
            generation: {type: integer, description: "From 1, and one more for each restart."}
        metrics: {type: object, additionalProperties: {type: number, nullable: true}, description: "The last of each; null if it is not finite."}
        checkpoint: {type: string, description: "The last one's path on the head or URL, or empty."}
        weights_sha256: {type: string}
        outputs:
          type: object
          description: What a command wrote or changed in its uploaded working folder.
          required: [files, bytes]
          properties:
            files: {type: integer}
            bytes: {type: integer}
            left: {type: array, items: {type: string}, description: "Where those are that the head does not have, and why."}
    Cluster:
      type: object
      required: [address, total, used, nodes, jobs]
      additionalProperties: false
      properties:
        address: {type: string}
        total: {$ref: "#/components/schemas/Amounts"}
        used: {$ref: "#/components/schemas/Amounts"}
        nodes:
          type: array
          items:
            type: object
            required: [name, host, head, platform, state, workers, total, used]
            additionalProperties: false
            properties:
              name: {type: string}
              host: {type: string}
              head: {type: boolean}
              platform: {type: string}
              state: {type: string, enum: [alive, draining, left, dead]}
              reason: {type: string}
              workers: {type: integer}
              total: {$ref: "#/components/schemas/Amounts"}
              used: {$ref: "#/components/schemas/Amounts"}
              gpus:
                type: array
                items:
                  type: object
                  required: [uuid, name, memory, memory_used, utilization, reserved]
                  additionalProperties: false
                  properties:
                    uuid: {type: string}
                    name: {type: string}
                    mig_of: {type: string, description: "The UUID of a slice's card."}
                    memory: {type: integer, format: int64}
                    memory_used: {type: integer, format: int64}
                    utilization: {type: number, description: From 0 to 1.}
                    reserved: {type: number, description: From 0 to 1.}
                    nvlinks: {type: array, items: {type: string}}
                    fault: {type: string, description: Why it has been taken out.}
        jobs:
          type: array
          items:
            type: object
            required: [job_id, status]
            additionalProperties: false
            properties:
              job_id: {type: string}
              function: {type: string}
              entrypoint: {type: string}
              tenant_id: {type: string}
              namespace: {type: string}
              priority: {type: integer}
              status: {$ref: "#/components/schemas/Status"}
              reason: {type: string}
              min_workers: {type: integer}
              max_workers: {type: integer}
              nodes: {type: array, items: {type: string}}
              generation: {type: integer}
              step: {type: integer, format: int64}
              total_steps: {type: integer, format: int64}
              checkpoint: {type: string}
              submitted: {type: string, format: date-time}
              ended: {type: string, format: date-time}
        usage:
          type: array
          items:
            type: object
            required: [tenant_id, cpu_hours, gpu_hours]
            additionalProperties: false
            properties:
              tenant_id: {type: string}
              cpu_hours: {type: number}
              gpu_hours: {type: number}
    Deploy:
      type: object
      additionalProperties: false
      description: It has model_path or stages. serve.md explains the keys.
      required: [model_name]
      properties:
        model_name: {type: string, maxLength: 63}
        model_path: {type: string, description: "On the head, a bucket's URL, or job://ID."}
        stages: {type: array, maxItems: 32, items: {$ref: "#/components/schemas/Stage"}}
        num_replicas: {type: integer, maximum: 256}
        min_replicas: {type: integer}
        max_replicas: {type: integer, maximum: 256}
        target_in_flight: {type: number}
        downscale_delay_s: {type: number}
        resources: {$ref: "#/components/schemas/Amounts"}
        max_queued: {type: integer}
        predict_key: {type: string}
        tenant_id: {type: string}
        uploads: {$ref: "#/components/schemas/Texts"}
        program: {type: string, description: "An uploaded Go program that registers the functions. As uploads has for a model_path, it is an uploaded file's name."}
        platform: {type: string, description: "The program's, such as linux/amd64."}
    Stage:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string}
        model_path: {type: string}
        function: {type: string}
        inputs: {type: array, items: {type: string}}
        num_replicas: {type: integer, maximum: 256}
        min_replicas: {type: integer}
        max_replicas: {type: integer, maximum: 256}
        target_in_flight: {type: number}
        downscale_delay_s: {type: number}
        resources: {$ref: "#/components/schemas/Amounts"}
    Scale:
      type: object
      additionalProperties: false
      properties:
        stage: {type: string}
        num_replicas: {type: integer, maximum: 256}
        min_replicas: {type: integer}
        max_replicas: {type: integer, maximum: 256}
        target_in_flight: {type: number}
        downscale_delay_s: {type: number}
    Deployment:
      type: object
      additionalProperties: false
      properties:
        name: {type: string}
        tenant_id: {type: string}
        status: {type: string, enum: [DEPLOYING, RUNNING, UNHEALTHY, DEPLOY_FAILED]}
        message: {type: string}
        route: {type: string}
        version: {type: integer, description: "The one that answers, or 0."}
        latest_version: {type: integer}
        earlier_versions: {type: array, items: {type: integer}, description: "Those that are kept for a rollback, oldest first."}
        deployed_ms: {type: integer, format: int64}
        has_key: {type: boolean}
        requests: {type: integer, format: int64, description: Since the head started.}
        last_minute:
          type: object
          additionalProperties: false
          properties:
            requests_per_s: {type: number}
            requests: {type: integer, format: int64}
            rejected: {type: integer, format: int64, description: With a status of 4xx.}
            failed: {type: integer, format: int64, description: With a status of 5xx.}
            p50_ms: {type: number, description: "The median latency of those that succeeded, or 0."}
            p99_ms: {type: number}
        model_path: {type: string}
        min_replicas: {type: integer}
        max_replicas: {type: integer}
        target_replicas: {type: integer}
        in_flight: {type: integer, description: With those that are queued.}
        queued: {type: integer}
        replicas:
          type: array
          items:
            type: object
            additionalProperties: false
            properties:
              id: {type: string, description: Also its job's.}
              state: {type: string, enum: [STARTING, RUNNING, STOPPING]}
              version: {type: integer}
              node: {type: string}
              pid: {type: integer}
              started_ms: {type: integer, format: int64}
              in_flight: {type: integer}
        stages: {type: array, items: {type: object}, description: "Each has a name, a function, resources, and its own of the keys from model_path to replicas."}
    ClusterResources:
      type: object
      required: [total, used, available]
      additionalProperties: false
      properties:
        total: {$ref: "#/components/schemas/Amounts"}
        used: {$ref: "#/components/schemas/Amounts"}
        available: {$ref: "#/components/schemas/Amounts"}
        quota: {$ref: "#/components/schemas/Amounts"}
    Rows:
      type: object
      description: As Ray's state API wraps them.
      required: [result, msg, data]
      properties:
        result: {type: boolean}
        msg: {type: string}
        data:
          type: object
          required: [result]
          properties:
            result:
              type: object
              required: [total, num_after_truncation, num_filtered, result]
              properties:
                total: {type: integer}
                num_after_truncation: {type: integer}
                num_filtered: {type: integer}
                result: {type: array, items: {type: object}}
