# Gradient descent on Rosenbrock's valley, as a stand-in for a training program in any language.
use strict;
use warnings;

my ($rate, $momentum, $steps, $checkpoint) = @ARGV;
my ($done, $x, $y, $dx, $dy) = (0, -1, 1, 0, 0);

# A promoted trial finds its folder as it left it.
if (open my $saved, '<', $checkpoint) {
    ($done, $x, $y, $dx, $dy) = split ' ', <$saved>;
}
for ($done + 1 .. $steps) {
    $dx = $momentum * $dx + $rate * (2 * (1 - $x) + 400 * $x * ($y - $x**2));
    $dy = $momentum * $dy - $rate * 200 * ($y - $x**2);
    ($x, $y) = ($x + $dx, $y + $dy);
}
open my $saved, '>', $checkpoint or die "cannot write $checkpoint: $!";
print $saved "$steps $x $y $dx $dy\n";

print 'score=', (1 - $x)**2 + 100 * ($y - $x**2)**2, "\n";
