# Generated from the spec models by `make crd`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tuningexperiments.kubetune.dev
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  group: kubetune.dev
  scope: Namespaced
  names:
    kind: TuningExperiment
    plural: tuningexperiments
    singular: tuningexperiment
    shortNames:
    - tune
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.workers.count
        statusReplicasPath: .status.workers.ready
        labelSelectorPath: .status.workers.selector
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Workers
      type: string
      jsonPath: .status.workers.summary
      priority: 0
    - name: Trials
      type: integer
      jsonPath: .status.trials
      priority: 0
    - name: Best
      type: number
      jsonPath: .status.best.score
      priority: 0
    - name: Holdout
      type: number
      jsonPath: .status.best.holdout
      priority: 0
    - name: Configs/min
      type: number
      jsonPath: .status.configsPerMinute
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.reason
      priority: 0
    - name: Metric
      type: string
      jsonPath: .status.metric
      priority: 1
    - name: Failures
      type: integer
      jsonPath: .status.failures
      priority: 1
    - name: Utilization
      type: number
      jsonPath: .status.utilization
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        description: A hyperparameter search, run by worker pods.
        type: object
        required:
        - spec
        properties:
          spec:
            description: The specification of a hyperparameter search.
            type: object
            properties:
              data:
                description: The training table.
                type: object
                properties:
                  source:
                    description: "A file, a directory of part files, a URL (s3, gs, https), `openml://ID` or `sklearn://NAME`.\nA relative path is resolved against `volume` in a cluster, and against this file's directory locally.\nIn a federation, each party has its own source instead."
                    type: string
                    minLength: 1
                    maxLength: 2048
                  volume:
                    description: The PersistentVolumeClaim that holds the data. Ignored locally.
                    type: string
                    minLength: 1
                    maxLength: 253
                  target:
                    description: 'The column to predict. Quote it: kubectl reads a bare y or yes as a boolean.'
                    type: string
                    minLength: 1
                    maxLength: 253
                  positive:
                    description: 'The positive class of a binary task. Default: the rarer class.'
                    maxLength: 253
                    x-kubernetes-int-or-string: true
                  task:
                    description: 'Default: inferred from the target, and reported.'
                    type: string
                    enum:
                    - binary
                    - multiclass
                    - regression
                  weight:
                    description: The column of sample weights, for training and scoring. It is not a feature.
                    type: string
                    minLength: 1
                    maxLength: 253
                  drop:
                    description: Columns to exclude from the features.
                    type: array
                    maxItems: 1000
                    items:
                      type: string
                      minLength: 1
                      maxLength: 253
                  keep:
                    description: Columns to use as features even if they are detected as an identifier or as leaking the target.
                    type: array
                    maxItems: 1000
                    items:
                      type: string
                      minLength: 1
                      maxLength: 253
                  types:
                    description: 'The types of columns by name, such as category for numeric codes. Default: inferred.'
                    type: object
                    maxProperties: 1000
                    additionalProperties:
                      type: string
                      enum:
                      - number
                      - category
                      - date
                  read:
                    description: File parsing options, for cases in which detection is ambiguous.
                    type: object
                    properties:
                      format:
                        description: 'The file format. Default: from the file extension, otherwise csv.'
                        type: string
                        enum:
                        - csv
                        - parquet
                        - excel
                        - arff
                        - libsvm
                      encoding:
                        description: 'The text encoding, such as shift_jis. Default: UTF-8, UTF-16 or Windows-1252, as detected.'
                        type: string
                        minLength: 1
                        maxLength: 40
                      separator:
                        description: 'The field delimiter. Default: comma, semicolon, tab, vertical bar or space, as detected.'
                        type: string
                        minLength: 1
                        maxLength: 1
                      headerLine:
                        description: "The 1-based line number of the header. Default: the first complete line that contains the target's name."
                        type: integer
                        minimum: 1
                        maximum: 1000
                      sheet:
                        description: 'The sheet of a workbook. Default: the first sheet that has the target column.'
                        type: string
                        minLength: 1
                        maxLength: 253
                      decimal:
                        description: 'The decimal separator in ambiguous numbers such as 1,234 and 1.234. Default: inferred from other numbers.'
                        type: string
                        enum:
                        - point
                        - comma
                      dayFirst:
                        description: 'Whether an ambiguous date such as 01/02/2024 has the day first. Default: inferred from the column.'
                        type: boolean
                      missing:
                        description: 'Strings that mean a missing value, besides an empty cell. Default: NA, N/A, #N/A, NaN, null, ? and similar.'
                        type: array
                        maxItems: 100
                        items:
                          maxLength: 253
                          x-kubernetes-int-or-string: true
                      caseSensitive:
                        description: 'Whether labels that differ only in letter case are distinct. Default: false.'
                        type: boolean
              validation:
                description: How rows are split into folds and a holdout.
                type: object
                properties:
                  holdout:
                    description: The fraction of rows that is held out for reporting and never influences the search. 0 disables it.
                    type: number
                    minimum: 0
                    maximum: 1
                    exclusiveMaximum: true
                  holdoutSource:
                    description: A separate table to use as the holdout instead of a fraction of the rows. Same syntax as `data.source`.
                    type: string
                    minLength: 1
                    maxLength: 2048
                  folds:
                    description: The number of cross-validation folds.
                    type: integer
                    minimum: 2
                    maximum: 100
                  holdoutFor:
                    description: Which evaluations are also scored on the holdout.
                    type: string
                    enum:
                    - incumbents
                    - all
                  groupBy:
                    description: "Rows that share this column's value stay on one side of every split. It is not a feature.\nThe value \"*\" groups the rows that are equal in every feature."
                    type: string
                    minLength: 1
                    maxLength: 253
                  orderBy:
                    description: A column of dates or numbers. Every split trains on earlier rows and scores later ones. It is not a feature.
                    type: string
                    minLength: 1
                    maxLength: 253
                  gap:
                    description: 'With `orderBy`, the gap between training and scored rows: a number of rows, or a duration such as 7d.'
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                  refitOnAll:
                    description: After scoring the holdout, refit the saved model on all rows, including the holdout.
                    type: boolean
              metric:
                description: "The metric to optimize. The names of scikit-learn's scorers are accepted too.\nDefault: auc, logloss or rmse by task, or the metric of the XGBoost objective."
                type: string
                minLength: 1
                maxLength: 253
              learner:
                description: The model or code to tune.
                type: object
                properties:
                  type:
                    description: The type of learner.
                    type: string
                    enum:
                    - xgboost
                    - sklearn
                    - function
                    - command
                  estimator:
                    description: 'For `sklearn`: the import path of a class, or of a function that returns an estimator.'
                    type: string
                    minLength: 1
                    maxLength: 253
                  budgetParameter:
                    description: 'For `sklearn`: the parameter that `search.budget` sets. Default: the tree or iteration count, if known.'
                    type: string
                    minLength: 1
                    maxLength: 253
                  function:
                    description: 'For `function`: MODULE:FUNCTION. It takes a trial and returns a score, or one for each fold.'
                    type: string
                    minLength: 1
                    maxLength: 253
                  command:
                    description: "For `command`: the program and its arguments, in which `{name}` is replaced by a parameter's value.\nIt must print a line such as `score=1.5`."
                    type: array
                    minItems: 1
                    maxItems: 200
                    items:
                      type: string
                      maxLength: 4096
                  files:
                    description: The learner's source files. `kubetune submit` uploads them, and a run does not resume if they have changed.
                    type: array
                    maxItems: 100
                    items:
                      type: string
                      minLength: 1
                      maxLength: 253
                  encoding:
                    description: 'The encoding of categorical features: native categories, or the mean target, cross-fitted in each fold.'
                    type: string
                    enum:
                    - native
                    - impact
                  params:
                    description: Fixed parameters, which are the same in every trial.
                    type: object
                    maxProperties: 100
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                  timeout:
                    description: The time limit of one evaluation. An evaluation that exceeds it fails.
                    pattern: ^(?:([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?)+$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                  direction:
                    description: "Whether lower or higher scores are better. Default: the metric's direction, otherwise minimize."
                    type: string
                    enum:
                    - minimize
                    - maximize
                x-kubernetes-validations:
                - rule: (self.?type.orValue('') == 'sklearn') == has(self.estimator)
                  message: learner.estimator is required for type sklearn, and not allowed for other types
                  fieldPath: .estimator
                - rule: (self.?type.orValue('') == 'function') == has(self.function)
                  message: learner.function is required for type function, and not allowed for other types
                  fieldPath: .function
                - rule: (self.?type.orValue('') == 'command') == has(self.command)
                  message: learner.command is required for type command, and not allowed for other types
                  fieldPath: .command
              space:
                description: The parameters to tune. Replaces the learner's default space.
                type: object
                minProperties: 1
                maxProperties: 100
                additionalProperties:
                  description: 'One parameter to tune: a range or a list of values.'
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      description: '`float` and `int` take `low` and `high`; `choice` takes `values`.'
                      type: string
                      enum:
                      - float
                      - int
                      - choice
                    low:
                      description: The lower bound, inclusive.
                      type: number
                    high:
                      description: The upper bound, inclusive.
                      type: number
                    log:
                      description: Sample uniformly on a logarithmic scale.
                      type: boolean
                    step:
                      description: 'The discretization step: only `low`, `low + step` and so on are used.'
                      type: number
                      minimum: 0
                      exclusiveMinimum: true
                    values:
                      description: 'The values of a choice. Write `{float: 1}` where 1.0 must not become 1.'
                      type: array
                      minItems: 1
                      maxItems: 1000
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                    when:
                      description: 'A condition: this parameter is active only if each named parameter has one of the listed values.'
                      type: object
                      maxProperties: 10
                      additionalProperties:
                        type: array
                        minItems: 1
                        maxItems: 1000
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                  x-kubernetes-validations:
                  - rule: self.type == 'choice' || (has(self.low) && has(self.high))
                    message: type float or int needs both low and high
                  - rule: '!has(self.low) || !has(self.high) || self.low < self.high'
                    message: low must be below high
                  - rule: '!self.?log.orValue(false) || !has(self.low) || self.low > 0.0'
                    message: 'log: true requires low > 0; raise low, or remove log'
                  - rule: '!self.?log.orValue(false) || !has(self.step)'
                    message: log and step are mutually exclusive; use type choice to list the values
                  - rule: '!has(self.step) || !has(self.low) || !has(self.high) || self.step <= self.high - self.low'
                    message: step must be at most high - low
                  - rule: self.type != 'choice' || !(has(self.low) || has(self.high) || has(self.step) || self.?log.orValue(false))
                    message: type choice accepts only values; low, high, log and step are for types float and int
                  - rule: self.type != 'int' || [self.?low, self.?high, self.?step].all(n, !n.hasValue() || double(int(n.value())) == n.value())
                    message: type int requires integers for low, high and step; use type float
                  anyOf:
                  - required:
                    - values
                  - not:
                      properties:
                        type:
                          enum:
                          - choice
              search:
                description: The search method.
                type: object
                properties:
                  algorithm:
                    description: The algorithm, which determines the sampling of configurations and the budget that each receives.
                    type: string
                    enum:
                    - auto
                    - random
                    - sobol
                    - grid
                    - adbo
                    - asha
                    - hyperband
                    - hyperband-transfer
                    - agile
                  sampler:
                    description: "A custom sampler, as MODULE:NAME of an instance or of a class that takes no arguments.\nIt replaces the algorithm's sampler; the algorithm still assigns budgets. Default: the algorithm's sampler."
                    type: string
                    minLength: 1
                    maxLength: 253
                  budget:
                    description: The range of one trial's budget.
                    type: object
                    properties:
                      min:
                        description: "The budget of the first stage of halving, and the lower bound for early stopping. Default: the learner's."
                        type: integer
                        minimum: 1
                        maximum: 1000000000
                      max:
                        description: "The maximum budget of a trial. Default: the learner's."
                        type: integer
                        minimum: 1
                        maximum: 1000000000
                      factor:
                        description: "The reduction factor of halving. Each stage multiplies the budget by it and divides the number of trials\nby it. The last step may be smaller, since the last stage has the budget `max`."
                        type: integer
                        minimum: 2
                        maximum: 100
                    x-kubernetes-validations:
                    - rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                      message: min must be at most max
                  hotStart:
                    description: Continue training the previous stage's models instead of training new ones.
                    type: boolean
                  prune:
                    description: "Prune trials whose first folds are significantly worse, and stop those whose learning curve has plateaued.\nDefault: true only for `auto`."
                    type: boolean
                  gridPoints:
                    description: 'For `grid`: the maximum number of values from a range that has no `step`.'
                    type: integer
                    minimum: 2
                    maximum: 1000
                  startWith:
                    description: Configurations to evaluate first. Omitted parameters are sampled at random.
                    type: array
                    maxItems: 100
                    items:
                      type: object
                      maxProperties: 100
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                  levels:
                    description: 'Fidelity levels in ascending order: the stages of halving, or the phases of `agile`.'
                    type: array
                    maxItems: 10
                    items:
                      description: 'A fidelity level: the fraction of the data that a trial trains on, and its number of repetitions.'
                      type: object
                      properties:
                        dataFraction:
                          description: The fraction of each fold's training rows that is used. The validation rows stay the same.
                          type: number
                          maximum: 1
                          minimum: 0
                          exclusiveMinimum: true
                        seeds:
                          description: The number of seeds. The score is the mean over them.
                          type: integer
                          minimum: 1
                          maximum: 100
                        timeLimit:
                          description: 'For `agile`: the time limit of the whole level.'
                          pattern: ^(?:([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?)+$
                          maxLength: 32
                          x-kubernetes-int-or-string: true
                  levelPreset:
                    description: 'A predefined list of levels, instead of `levels`. Default: standard for `agile`, otherwise none.'
                    type: string
                    enum:
                    - minimal
                    - standard
                    - aggressive
                  penalties:
                    description: Penalties for variance between seeds and for evaluation time.
                    type: object
                    properties:
                      spread:
                        description: The penalty per unit of standard deviation of the seeds' scores.
                        type: number
                        minimum: 0
                      cost:
                        description: The penalty per second of evaluation time for one seed.
                        type: number
                        minimum: 0
                  adbo:
                    description: The settings of `adbo`.
                    type: object
                    properties:
                      startPoints:
                        description: 'The number of trials in the shared initial Sobol design. Default: four per parameter, and at least 10.'
                        type: integer
                        minimum: 0
                        maximum: 1000000
                      lambdaMin:
                        description: The lower bound of the exploration weight. Each worker samples its own weight log-uniformly.
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      lambdaMax:
                        description: The upper bound of the exploration weight.
                        type: number
                        minimum: 0
                        exclusiveMinimum: true
                      decay:
                        description: The decay rate. Each of a worker's proposals multiplies its exploration weight by exp(-decay).
                        type: number
                        minimum: 0
                      period:
                        description: The number of proposals after which the exploration weight is reset.
                        type: integer
                        minimum: 1
                        maximum: 1000000
                  transferFrom:
                    description: 'For `hyperband-transfer`: run directories, or the names of experiments in the same namespace.'
                    type: array
                    maxItems: 50
                    items:
                      type: string
                      minLength: 1
                      maxLength: 2048
              stop:
                description: The stop rules. Raise a limit to extend a finished run.
                type: object
                properties:
                  time:
                    description: The limit on the search's running time, in total over all resumptions.
                    pattern: ^(?:([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?)+$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                  trials:
                    description: The maximum number of trials. Running trials are completed.
                    type: integer
                    minimum: 1
                    maximum: 1000000000
                  score:
                    description: Stop when the best cross-validation score reaches this value.
                    type: number
                  stagnation:
                    description: "Stop after this many consecutive results without improvement.\nUnder halving, they are counted at the highest stage that has at least 20 results."
                    type: integer
                    minimum: 1
                    maximum: 1000000000
                  converged:
                    description: Stop when the regret bound is below the standard error of cross-validation (true), or below this number.
                    x-kubernetes-preserve-unknown-fields: true
                    nullable: true
              workers:
                description: The worker pods or processes.
                type: object
                properties:
                  count:
                    description: "The number of workers; in a federation, per party.\nDefault: 1 in a cluster, and locally as many as the cores and the memory allow."
                    type: integer
                    minimum: 0
                    maximum: 10000
                    default: 1
                  resources:
                    description: Requests and limits of each worker.
                    type: object
                    properties:
                      requests:
                        description: The resource requests. `cpu` also sets the worker's thread count, in a cluster and locally.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                      limits:
                        description: The resource limits.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                  image:
                    description: "The container image. Default: the chart's."
                    type: string
                    minLength: 1
                    maxLength: 2048
                  template:
                    description: A pod template that is merged into the chart's defaults. The worker's container is named `worker`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  lease:
                    description: The heartbeat timeout. After it a worker is considered dead, and its trial is retried.
                    pattern: ^(?:([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?)+$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                  parties:
                    description: 'In a federation: overrides by party name.'
                    type: object
                    maxProperties: 50
                    additionalProperties:
                      description: The workers of one party.
                      type: object
                      properties:
                        count:
                          description: 'The number of workers, or 0 if they are started elsewhere. Default: `workers.count`.'
                          type: integer
                          minimum: 0
                          maximum: 10000
                        template:
                          description: A pod template that is merged into `workers.template`, for the party's nodes, secrets and service account.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                  trackerHost:
                    description: "The aggregator's host name or address, for remote parties. Default: the loopback, or a Service in a cluster."
                    type: string
                    minLength: 1
                    maxLength: 253
                default: {}
              seed:
                description: The random seed of the splits, the sampler and the learner.
                type: integer
                minimum: 0
                maximum: 2147483648
                exclusiveMaximum: true
              suspend:
                description: Stop the workers while this is true. All results are kept.
                type: boolean
              output:
                description: A URL, or a path as in `data.source`. A copy of the run directory is written to NAME-UID under it.
                type: string
                minLength: 1
                maxLength: 2048
              federation:
                description: Tune for several parties without pooling their rows.
                type: object
                required:
                - parties
                properties:
                  parties:
                    description: The participating parties.
                    type: array
                    minItems: 2
                    maxItems: 50
                    items:
                      description: A data owner whose rows stay with its own workers.
                      type: object
                      required:
                      - name
                      - source
                      properties:
                        name:
                          description: "The party's name: lower-case letters, digits and '-'."
                          type: string
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          maxLength: 40
                        source:
                          description: The party's table. Same syntax as `data.source`.
                          type: string
                          minLength: 1
                          maxLength: 2048
                        volume:
                          description: The PersistentVolumeClaim that holds the party's table. Only this party's pods mount it.
                          type: string
                          minLength: 1
                          maxLength: 253
                        read:
                          description: File parsing options that replace `data.read` for this party.
                          type: object
                          properties:
                            format:
                              description: 'The file format. Default: from the file extension, otherwise csv.'
                              type: string
                              enum:
                              - csv
                              - parquet
                              - excel
                              - arff
                              - libsvm
                            encoding:
                              description: 'The text encoding, such as shift_jis. Default: UTF-8, UTF-16 or Windows-1252, as detected.'
                              type: string
                              minLength: 1
                              maxLength: 40
                            separator:
                              description: 'The field delimiter. Default: comma, semicolon, tab, vertical bar or space, as detected.'
                              type: string
                              minLength: 1
                              maxLength: 1
                            headerLine:
                              description: "The 1-based line number of the header. Default: the first complete line that contains the target's name."
                              type: integer
                              minimum: 1
                              maximum: 1000
                            sheet:
                              description: 'The sheet of a workbook. Default: the first sheet that has the target column.'
                              type: string
                              minLength: 1
                              maxLength: 253
                            decimal:
                              description: 'The decimal separator in ambiguous numbers such as 1,234 and 1.234. Default: inferred from other numbers.'
                              type: string
                              enum:
                              - point
                              - comma
                            dayFirst:
                              description: 'Whether an ambiguous date such as 01/02/2024 has the day first. Default: inferred from the column.'
                              type: boolean
                            missing:
                              description: 'Strings that mean a missing value, besides an empty cell. Default: NA, N/A, #N/A, NaN, null, ? and similar.'
                              type: array
                              maxItems: 100
                              items:
                                maxLength: 253
                                x-kubernetes-int-or-string: true
                            caseSensitive:
                              description: 'Whether labels that differ only in letter case are distinct. Default: false.'
                              type: boolean
                  surface:
                    description: The loss surface that combines the parties' results. Its minimum is the selected configuration.
                    type: string
                    enum:
                    - sgm
                    - sgm+u
                    - mplm
                    - aplm
                  sendBest:
                    description: "Keep each party's search out of the shared storage, and submit only this many of its best\n(configuration, loss) pairs. Default: all pairs."
                    type: integer
                    minimum: 1
                    maximum: 1000
                  quorum:
                    description: 'Minimum number of parties that must submit results before aggregation. Default: all.'
                    type: integer
                    minimum: 2
                    maximum: 50
                  deadline:
                    description: The time after which parties that are still searching submit their results, and absent ones are excluded.
                    pattern: ^(?:([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?)+$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                  shareErrors:
                    description: Write the parties' error messages to the storage and the status. They can contain values of a party's table.
                    type: boolean
            x-kubernetes-validations:
            - rule: 'has(self.data) ? has(oldSelf.data) && self.data == oldSelf.data : !has(oldSelf.data)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .data
            - rule: 'has(self.validation) ? has(oldSelf.validation) && self.validation == oldSelf.validation : !has(oldSelf.validation)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .validation
            - rule: 'has(self.metric) ? has(oldSelf.metric) && self.metric == oldSelf.metric : !has(oldSelf.metric)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .metric
            - rule: 'has(self.learner) ? has(oldSelf.learner) && self.learner == oldSelf.learner : !has(oldSelf.learner)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .learner
            - rule: 'has(self.space) ? has(oldSelf.space) && self.space == oldSelf.space : !has(oldSelf.space)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .space
            - rule: 'has(self.search) ? has(oldSelf.search) && self.search == oldSelf.search : !has(oldSelf.search)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .search
            - rule: 'has(self.seed) ? has(oldSelf.seed) && self.seed == oldSelf.seed : !has(oldSelf.seed)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .seed
            - rule: 'has(self.federation) ? has(oldSelf.federation) && self.federation == oldSelf.federation : !has(oldSelf.federation)'
              message: 'is immutable, because old and new scores would not be comparable. Apply the file under a new metadata.name, or delete this experiment first. The mutable fields are: workers, stop, output, suspend.'
              fieldPath: .federation
            - rule: "!(self.?learner.?type.orValue('') in ['function', 'command']) || (has(self.workers.image) ? has(oldSelf.workers.image) && self.workers.image == oldSelf.workers.image : !has(oldSelf.workers.image))"
              message: is immutable for learner.type function or command, because the image determines the scores. Apply the file under a new metadata.name, or delete this experiment first.
              fieldPath: .workers.image
            - rule: "has(self.federation) || (has(self.data) ? has(self.data.source) : self.?learner.?type.orValue('') in ['function', 'command'])"
              message: data.source and data.target are required; only learner.type function or command can omit data
              fieldPath: .data
            - rule: "!(self.?learner.?type.orValue('') in ['function', 'command']) || has(self.space)"
              message: is required for learner.type function or command
              fieldPath: .space
            - rule: "!has(self.space) || !('true' in self.space || 'false' in self.space)"
              message: kubectl parses an unquoted y, n, yes, no, on or off as a boolean; put the parameter's name in quotes
              fieldPath: .space
          status:
            description: The most recently observed state of the experiment.
            type: object
            properties:
              observedGeneration:
                description: The `metadata.generation` that this status describes.
                type: integer
              state:
                description: The lifecycle state. It is Pending until the search starts, and whenever no worker pod is ready.
                type: string
                enum:
                - Pending
                - Running
                - Finishing
                - Succeeded
                - Failed
                - Suspended
              reason:
                description: A CamelCase identifier for why the search ended or is blocked.
                type: string
              message:
                description: A human-readable description of the reason.
                type: string
              conditions:
                description: The standard conditions.
                type: array
                items:
                  description: A standard Kubernetes condition.
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - observedGeneration
                  - lastTransitionTime
                  properties:
                    type:
                      description: Accepted, StoreReady, WorkersReady, Suspended, Succeeded or Failed.
                      type: string
                    status:
                      description: Whether the condition is met.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: A CamelCase identifier for the cause of the status.
                      type: string
                    message:
                      description: A human-readable description of the cause.
                      type: string
                    observedGeneration:
                      description: The `metadata.generation` for which the condition was evaluated.
                      type: integer
                    lastTransitionTime:
                      description: The time of the last change of `status`.
                      type: string
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              workers:
                description: The worker pod counts.
                type: object
                properties:
                  requested:
                    description: The desired number of worker pods. 0 while the experiment is suspended, and after it has ended.
                    type: integer
                  ready:
                    description: The number of ready worker pods.
                    type: integer
                  summary:
                    description: READY/REQUESTED, for `kubectl get`.
                    type: string
                  selector:
                    description: The label selector of the worker pods.
                    type: string
              metric:
                description: The metric of the scores.
                type: string
              best:
                description: The best trial so far.
                type: object
                required:
                - params
                properties:
                  params:
                    description: The tuned parameters.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  budget:
                    description: The training budget, such as boosting rounds or epochs.
                    type: integer
                  score:
                    description: The cross-validation score. It is optimistically biased, because it selected this trial.
                    type: number
                  holdout:
                    description: The score on the holdout rows, which the search does not use.
                    type: number
              trials:
                description: The number of trials started.
                type: integer
              evaluations:
                description: 'The number of evaluations: one for each trial and stage.'
                type: integer
              failures:
                description: The number of failed evaluations.
                type: integer
              seconds:
                description: The elapsed search time.
                type: number
              secondsLeft:
                description: The time remaining until the time limit.
                type: number
              configsPerMinute:
                description: Trials per minute, over all workers.
                type: number
              utilization:
                description: The fraction of worker time spent fitting and predicting.
                type: number
              stages:
                description: The statistics of each stage.
                type: array
                items:
                  description: The statistics of one stage (rung).
                  type: object
                  required:
                  - stage
                  - evaluations
                  - meanSeconds
                  properties:
                    stage:
                      description: The 1-based stage number.
                      type: integer
                    budget:
                      description: The training budget, such as boosting rounds or epochs.
                      type: integer
                    evaluations:
                      description: The number of evaluations at this stage.
                      type: integer
                    meanSeconds:
                      description: The mean duration of an evaluation.
                      type: number
              parties:
                description: In a federation, the progress of each party.
                type: array
                items:
                  description: The progress of one party of a federation.
                  type: object
                  required:
                  - name
                  - state
                  - workers
                  - trials
                  properties:
                    name:
                      description: The party's name in `spec.federation.parties`.
                      type: string
                    state:
                      description: Waiting, Searching, Submitted, Training, Trained, Absent or Failed.
                      type: string
                    message:
                      description: The error message, if the party has failed.
                      type: string
                    workers:
                      description: The number of live workers, including those outside the cluster.
                      type: integer
                    trials:
                      description: The number of trials started.
                      type: integer
                    score:
                      description: The party's best cross-validation score, once it has submitted its results.
                      type: number
                    holdout:
                      description: The joint model's score on the party's holdout.
                      type: number
              warnings:
                description: Warnings about the data or the result.
                type: array
                items:
                  type: string
