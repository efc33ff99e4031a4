"""Coverage studies, which measure how often intervals contain the true value on samples from a `Population`.

| Term | Meaning |
|---|---|
| experiment | a learner and a metric on one population |
| scenario | an experiment at one sample size |
| trial | one sample of a scenario, on which every interval method is computed |
| chunk | consecutive trials of one scenario: the unit of parallel work and of checkpoints |
| result row | the summary of one method's trials in one scenario |
"""
