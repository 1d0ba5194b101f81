from math import erf, erfc, gamma, lgamma as loggamma
